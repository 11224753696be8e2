"""The spans of one instance.

An attempt's span is open while its handler runs, so that the handler's own nest in it. The others
are made afterwards, from the times in the history.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeAlias

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, Tracer

from durable.errors import LeaseLost
from durable.graph.failures import FailureCode
from durable.machine.events import Interruption
from durable.machine.records import Phase
from durable.machine.state import State, Work
from durable.runtime.reports import failure_code
from durable.runtime.telemetry import tracing
from durable.steps.results import Fail, Retry

Attributes: TypeAlias = dict[str, str | int]
Effect: TypeAlias = Callable[[Any], Awaitable[str]]

_VERBS = {Phase.RUN: "step", Phase.ESCALATION: "escalate"}


class Spans:
    """Makes the children of an instance's start span."""

    def __init__(self, tracer: Tracer, parent: Context, about: Attributes) -> None:
        self.about = about
        self._tracer = tracer
        self._parent = parent

    def place(self, state: State, work: Work | None, step_type: str | None) -> Attributes:
        """Return the attributes of a span about the current visit."""
        place = {**self.about, "durable.node": state.node, "durable.visit": state.visit}
        if step_type:
            place["durable.step.type"] = step_type
        if work:
            place["durable.attempt"] = work.attempt
            if work.action:
                place["durable.escalation.level"] = work.action.level
        return place

    def open_attempt(self, state: State, step_type: str) -> Span:
        """Open the span of the attempt that the state describes."""
        place = self.place(state, state.work, step_type)
        return self._tracer.start_span(attempt_name(state), self._parent, SpanKind.CONSUMER, place)

    async def once(self, name: str, effect: Effect, run: Callable[[Effect], Awaitable[str]]) -> str:
        """Have `run` commit an effect, in a span of its own under the handler's current one."""
        called = False

        def noting(db: Any) -> Awaitable[str]:
            nonlocal called
            called = True
            return effect(db)

        with enclosing(self._tracer, f"once {name}", self.about) as span:
            result = await run(noting)
            if not called:
                span.set_attribute("durable.once.recalled", True)
            return result

    def backdate(
        self,
        name: str,
        attributes: Attributes,
        since: datetime,
        until: datetime,
        *,
        code: str | None = None,
        raised: BaseException | None = None,
        sender: str | None = None,
    ) -> None:
        """Emit a span that is over. `sender` is the stored context of a span to link it to."""
        linked = sender and trace.get_current_span(tracing.context_of(sender)).get_span_context()
        span = self._tracer.start_span(
            name,
            self._parent,
            attributes=attributes,
            links=[Link(linked)] if linked else None,
            start_time=nanos(min(since, until)),
        )
        if code:
            set_error(span, code, raised)
        span.end(nanos(until))


def attempt_name(state: State) -> str:
    """Name the span of the current work for the function that it calls."""
    work = state.work or Work()
    verb = "resume" if work.signal else _VERBS.get(work.phase, work.phase)
    return f"{verb} {state.node}"


@contextmanager
def enclosing(
    tracer: Tracer, name: str, attributes: Attributes, kind: SpanKind = SpanKind.INTERNAL
) -> Iterator[Span]:
    """Put a block in a span. The API's own way would record an exception's message."""
    span = tracer.start_span(name, kind=kind, attributes=attributes)
    with trace.use_span(
        span, end_on_exit=True, record_exception=False, set_status_on_exception=False
    ):
        try:
            yield span
        except BaseException as error:
            set_error(span, _code(error), error)
            raise


def set_error(span: Span, code: str, raised: BaseException | None = None) -> None:
    """Record a failure's code, and the type of the exception behind it."""
    span.set_attribute("error.type", str(code))
    span.set_status(StatusCode.ERROR, str(code))
    if cause := raised.__cause__ if isinstance(raised, Fail | Retry) else raised:
        span.set_attribute("exception.type", type_name(cause))


def type_name(error: BaseException) -> str:
    """Return the full name of an exception's type."""
    kind = type(error)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def nanos(instant: datetime) -> int:
    """Return an instant as the API counts time."""
    return round(instant.timestamp() * 1e6) * 1000


def _code(error: BaseException) -> str:
    if isinstance(error, Fail | Retry):
        return failure_code(error)
    return Interruption.LEASE_LOST if isinstance(error, LeaseLost) else FailureCode.EXCEPTION
