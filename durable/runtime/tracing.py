"""One trace for each instance, whichever workers it runs on.

A span cannot be reopened, so the start emits a short one and its context is stored with the
instance. Every later span is a child of that. No payload and no error message goes into a span.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from opentelemetry import trace
from opentelemetry.context import Context, attach, detach
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from durable.machine import events
from durable.machine.records import Ending, Phase
from durable.machine.state import State

_tracer = trace.get_tracer("durable")
_propagator = TraceContextTextMapPropagator()


def enabled() -> bool:
    """Say whether the process has set up a tracer provider. Without one, spans cost nothing."""
    provider = trace.get_tracer_provider()
    return not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def current_context() -> str | None:
    """Return the caller's span as a `traceparent`, if there is one."""
    return _traceparent(None)


@contextmanager
def under(traceparent: str | None) -> Iterator[None]:
    """Make a span of another process the current one. With None or nonsense, no span is."""
    token = attach(_propagator.extract({"traceparent": traceparent or ""}, Context()))
    try:
        yield
    finally:
        detach(token)


def start_trace(definition: str, instance_id: str, *, under_caller: bool = True) -> str | None:
    """Emit the span that an instance's other spans hang from, and return its `traceparent`."""
    span = _tracer.start_span(
        f"start {definition}",
        context=None if under_caller else Context(),
        kind=SpanKind.PRODUCER,
        attributes={"durable.definition": definition, "durable.instance.id": instance_id},
    )
    span.end()
    return _traceparent(trace.set_span_in_context(span))


class InstanceTrace:
    """Emits one instance's spans in a worker."""

    def __init__(self, traceparent: str, definition: str, version: int, instance_id: str) -> None:
        self._parent = _propagator.extract({"traceparent": traceparent}, Context())
        self._attributes: dict[str, str | int] = {
            "durable.definition": definition,
            "durable.version": version,
            "durable.instance.id": instance_id,
        }

    def start_attempt(self, state: State, step_type: str) -> Span:
        """Open the span that the handler's own spans nest in."""
        assert state.work is not None
        verb = "step" if state.work.phase is Phase.RUN else state.work.phase
        attributes: dict[str, str | int] = {
            **self._at(state),
            "durable.step.type": step_type,
            "durable.attempt": state.work.attempt,
        }
        return _tracer.start_span(
            f"{verb} {state.node}", self._parent, SpanKind.CONSUMER, attributes
        )

    def lost(self, state: State) -> None:
        """Emit the time from a lost worker's last commit until this takeover.

        It has a name of its own, since a worker that was only frozen still closes its attempt.
        """
        span = _tracer.start_span(
            f"lost {state.node}",
            self._parent,
            attributes=self._at(state),
            start_time=_nanos(state.now),
        )
        _set_error(span, str(events.Interruption.LEASE_LOST))
        span.end()

    def ended(self, state: State, ending: Ending) -> None:
        """Emit a summary of the whole run, backdated to its start."""
        span = _tracer.start_span(
            f"run {self._attributes['durable.definition']}",
            self._parent,
            attributes=self._attributes | {"durable.status": str(ending.status)},
            start_time=_nanos(state.started_at),
        )
        if ending.failure:
            _set_error(span, str(ending.failure.code))
        span.end()

    def waited(self, state: State, since: datetime, signal: events.Signalled) -> None:
        """Emit a wait that has just ended, backdated to its beginning."""
        attributes = self._at(state) | {"durable.signal.kind": str(signal.kind)}
        _tracer.start_span(
            f"wait {state.node}", self._parent, attributes=attributes, start_time=_nanos(since)
        ).end(_nanos(signal.at))

    def _at(self, state: State) -> dict[str, str | int]:
        return self._attributes | {"durable.node": state.node, "durable.visit": state.visit}


def end_attempt(span: Span, report: events.Event | None) -> None:
    """Close an attempt's span. `report` is None if the attempt lost its lease."""
    match report:
        case events.StepCompleted():
            span.set_attribute("durable.outcome", report.outcome)
        case events.StepFailed():
            _set_error(span, str(report.failure.code))
        case events.StepInterrupted():
            _set_error(span, str(report.cause))
        case None:
            _set_error(span, str(events.Interruption.LEASE_LOST))
    span.end()


def _set_error(span: Span, code: str) -> None:
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR, code)


def _traceparent(context: Context | None) -> str | None:
    carrier: dict[str, str] = {}
    _propagator.inject(carrier, context)
    return carrier.get("traceparent")


def _nanos(instant: datetime) -> int:
    return round(instant.timestamp() * 1e6) * 1000
