"""An engine's telemetry: which providers there are, and the duties that come with having any."""

from collections import Counter
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Tracer

from durable.machine import events
from durable.machine.replay import fold
from durable.machine.state import State
from durable.runtime.batching import Batcher
from durable.runtime.outages import persist
from durable.runtime.programs import Compiled
from durable.runtime.service import POLL_SECONDS, Service
from durable.runtime.telemetry import metrics, tracing
from durable.runtime.telemetry.metrics import Metrics
from durable.runtime.telemetry.observer import Observer
from durable.runtime.telemetry.spans import Spans, nanos
from durable.store import histories, telemetry
from durable.store.histories import Stored

if TYPE_CHECKING:
    from durable.runtime.engine import Engine

_GAUGE_SECONDS = 5
_TERMINATIONS = 100


class Telemetry:
    """Without a provider, `on` is false and nothing here touches the database."""

    def __init__(self, engine: "Engine") -> None:
        self.on = False
        self.service = Service("telemetry", self._one_pass)
        self._engine = engine
        self._tracer: Tracer | None = None
        self._metrics: Metrics | None = None
        self._traces = Batcher(partial(telemetry.give_traces, engine.db))
        self._gauges_due = 0.0
        self._lanes = {""}

    async def find_providers(self) -> None:
        """Take up the providers that the process has now."""
        self._tracer, self._metrics = tracing.tracer(), metrics.current()
        self._engine.committer.batch_size = self._metrics.batch_size if self._metrics else None
        on = bool(self._tracer or self._metrics)
        if on and not self.on:
            await telemetry.ask_for_terminations(self._engine.db)
        self.on = on

    async def observe(self, stored: Stored, version: Compiled, state: State) -> Observer:
        """Return an instance's observer, having emitted its start span if its starter did not."""
        tracer, spans = self._tracer, None
        definition = "/".join([version.definition, *state.origin.branch])
        if tracer and not tracing.has_start_span(stored.trace):
            await self._give_trace(tracer, stored, definition)
        context = tracing.context_of(stored.trace) if tracer else Context()
        if tracer and trace.get_current_span(context).get_span_context().trace_flags.sampled:
            about = {"durable.definition": definition, "durable.instance.id": stored.id}
            spans = Spans(tracer, context, {**about, "durable.version": version.number})
        return Observer(stored, state, definition, context, spans, self._metrics)

    def close(self) -> None:
        """Stop writing."""
        self._traces.close()

    async def _give_trace(self, tracer: Tracer, stored: Stored, definition: str) -> None:
        parent, at = tracing.context_of(stored.trace), nanos(stored.created_at)
        span = tracing.start_span(tracer, definition, stored.id, parent, at)
        if own := tracing.traceparent(span):
            offer = telemetry.Offer(stored.id, stored.trace, own)
            stored.trace = await persist(partial(self._traces.submit, offer))
            if stored.trace == own:  # Or else a worker that it was taken from got in first.
                span.end(at)

    async def _one_pass(self) -> float:
        await self.find_providers()
        if not self.on:
            return POLL_SECONDS
        engine = self._engine
        if self._metrics and not engine.lingers and monotonic() >= self._gauges_due:
            await self._measure_queue(self._metrics)
            self._gauges_due = monotonic() + _GAUGE_SECONDS
        terminated = await telemetry.take_terminations(engine.db, _TERMINATIONS)
        for instance_id in terminated:
            await persist(partial(self._report_termination, instance_id))
        return 0 if len(terminated) == _TERMINATIONS else POLL_SECONDS

    async def _measure_queue(self, metrics: Metrics) -> None:
        depths, ages = Counter[str](), dict[str, float]()
        for step_type, depth, age in await telemetry.queue_sizes(self._engine.db):
            lane = metrics.lane(step_type)
            depths[lane] += depth
            ages[lane] = max(age, ages.get(lane, 0))
        self._lanes.update(depths)  # One that has emptied must be seen to fall to nothing.
        for lane in self._lanes:
            labels = {"durable.step.type": lane or "any"}
            metrics.queue_depth.set(depths[lane], labels)
            metrics.queue_age.set(ages.get(lane, 0), labels)

    async def _report_termination(self, instance_id: str) -> None:
        """Whoever terminates an instance, such as the command line, may have no provider."""
        stored = await histories.load(self._engine.db, instance_id)
        if stored is None:
            return
        for count, event in enumerate(stored.events):
            if isinstance(event, events.Terminated):
                before = replace(stored, events=stored.events[:count])
                version = await self._engine.programs.get(stored.version_id)
                interpreter = fold(version.program, before.events, before.snapshot)
                observer = await self.observe(before, version, interpreter.state)
                observer.apply(interpreter, event)
                observer.landed(interpreter.state, event.at)
                return
