"""Turning a run's new events into spans and measurements.

Nothing goes out until its event has been committed, and a history that is only folded never comes
here. So neither a takeover nor a refused commit can report anything twice.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from time import time_ns

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span

from durable.machine import events, waking
from durable.machine.interpreter import Interpreter
from durable.machine.records import Ending, Phase, SignalKind
from durable.machine.state import Stage, State, Work
from durable.runtime.telemetry.metrics import Metrics
from durable.runtime.telemetry.spans import Spans, attempt_name, set_error
from durable.store.histories import Stored

_LOST = events.Interruption.LEASE_LOST
_STATUSES = {
    events.StepCompleted: "completed",
    events.CleanedUp: "completed",
    events.StepParked: "waiting",
    events.StepFailed: "failed",
    events.StepInterrupted: "interrupted",
}
_BEFORE_ANY_WORKER = (events.Started, events.Paused, events.Resumed)


@dataclass(slots=True)
class _Attempt:
    """An attempt, from its handler's call until its report is committed."""

    step_type: str
    phase: Phase
    span: Span | None
    ended_at: int | None = None


class Observer:
    """Watches one claim of one instance. `spans` is None where its trace is not sampled."""

    def __init__(
        self,
        stored: Stored,
        state: State,
        definition: str,
        context: Context,
        spans: Spans | None,
        metrics: Metrics | None,
    ) -> None:
        self.spans = spans
        self.raised: BaseException | None = None
        """What lies behind the `StepFailed` that comes next."""
        self.sender: str | None = None
        """The context of whoever sent the stored event that is consumed next."""
        self._definition = definition
        self._created_at = stored.created_at
        self._context = context
        self._metrics = metrics
        self._new = _is_new(stored, state)
        self._attempt: _Attempt | None = None
        self._ended_before: Ending | None = None
        self._pending: list[Callable[[], None]] = []

    def open_attempt(self, state: State, step_type: str) -> Context:
        """Return the context that the handler is to run in."""
        assert state.work is not None
        span = self.spans.open_attempt(state, step_type) if self.spans else None
        self._attempt = _Attempt(step_type, state.work.phase, span)
        return trace.set_span_in_context(span, self._context) if span else self._context

    def apply(self, interpreter: Interpreter, event: events.Event) -> None:
        """Apply a new event, and note what to report once it is committed."""
        state, attempt = interpreter.state, self._attempt
        if attempt and attempt.ended_at is None and type(event) in _STATUSES:
            attempt.ended_at = time_ns()
            self._pending.append(partial(self._close_attempt, attempt, event, self.raised))
        else:
            self._note(interpreter, event)
        self.raised = None
        waiting = self.spans and _waiting(state)
        if not (self.spans and waiting and waiting.parking):
            interpreter.apply(event)
            return
        name, place = f"wait {state.node}", self.spans.place(state, waiting, None)
        interpreter.apply(event)
        if _waiting(state) is not waiting and not waiting.parking.probe:
            place["durable.wait.ended_by"] = ended_by = _ended_by(event, state)
            sender = self.sender if ended_by == SignalKind.EVENT else None
            since = waiting.parking.opened_at
            self._pending.append(
                partial(self.spans.backdate, name, place, since, event.at, sender=sender)
            )

    def landed(self, state: State, ended_at: datetime | None = None) -> None:
        """Report what has been committed, which with `ended_at` includes the instance's end."""
        if self._new:
            self._started(state)
        for report in self._pending:
            report()
        self._pending.clear()
        # A child that its parent recalls in vain only ends again as it did.
        if ended_at and state.ending and state.ending is not self._ended_before:
            self._ended(state, state.ending, ended_at)

    def restarted(self, state: State, at: datetime) -> None:
        """Report the round that a restart has just ended."""
        self.landed(state)
        if spans := self.spans:
            about = spans.about | {"durable.restarts": state.origin.restarts + 1}
            spans.backdate(f"restart {self._definition}", about, state.started_at, at)

    def close(self) -> None:
        """End the span of an attempt whose report could not be committed."""
        if (attempt := self._attempt) and attempt.span:
            set_error(attempt.span, _LOST)
            attempt.span.end(attempt.ended_at)

    def _note(self, interpreter: Interpreter, event: events.Event) -> None:
        """Take an event that is not the report of a handler which ran here."""
        state, metrics = interpreter.state, self._metrics
        match event:
            case events.StepInterrupted():
                self._backdate(interpreter, f"lost {state.node}", event.began, event, _LOST)
                if metrics:
                    labels = {"durable.step.type": metrics.lane(interpreter.handler_type() or "")}
                    self._pending.append(partial(metrics.lease_losses.add, 1, labels))
            case events.StepFailed():
                code = event.failure.code
                self._backdate(interpreter, attempt_name(state), event.began, event, code)
            case events.Recalled():
                self._ended_before = state.ending
            case events.TimedOut() if state.deadline:
                self._fired(SignalKind.TIMEOUT, state.deadline, state, event)
            case events.Escalated() if state.escalations and (due := state.escalations.due_at):
                self._fired(SignalKind.ESCALATION, due, state, event)
                self._backdate(interpreter, f"escalation {state.node}", due, event, None)
            case events.Signalled(kind=SignalKind.TIMER | SignalKind.TIMEOUT | SignalKind.RETRY):
                self._fired(event.kind, waking.alarms(state)[0].due_at, state, event)

    def _backdate(
        self,
        interpreter: Interpreter,
        name: str,
        since: datetime,
        event: events.Event,
        code: str | None,
    ) -> None:
        if spans := self.spans:
            state = interpreter.state
            place = spans.place(state, state.work, interpreter.handler_type())
            if isinstance(event, events.Escalated):
                place["durable.escalation.level"] = event.level
            self._pending.append(
                partial(spans.backdate, name, place, since, event.at, code=code, raised=self.raised)
            )

    def _fired(self, kind: str, due_at: datetime, state: State, event: events.Event) -> None:
        if self._metrics:
            # Nobody is late for a time that had passed when it was set, or when a pause ended.
            late = _seconds(max(due_at, state.now), event.at)
            labels = {"durable.timer.kind": str(kind)}
            self._pending.append(partial(self._metrics.timer_lateness.record, late, labels))

    def _close_attempt(
        self, attempt: _Attempt, report: events.Event, raised: BaseException | None
    ) -> None:
        self._attempt, code = None, None
        if isinstance(report, events.StepFailed):
            code = report.failure.code
        elif isinstance(report, events.StepInterrupted):
            code = report.cause
        if span := attempt.span:
            if code:
                set_error(span, code, raised)
            elif isinstance(report, events.StepCompleted):
                span.set_attribute("durable.outcome", report.outcome)
            span.end(attempt.ended_at)
        if metrics := self._metrics:
            labels = {
                "durable.step.type": attempt.step_type,
                "durable.step.phase": str(attempt.phase),
                "durable.step.status": _STATUSES[type(report)],
            }
            if code:
                labels["error.type"] = metrics.code(code)
            seconds = _seconds(getattr(report, "began", report.at), report.at)
            metrics.step_duration.record(seconds, labels, self._context)

    def _started(self, state: State) -> None:
        self._new = False
        if metrics := self._metrics:
            metrics.started.add(1, {"durable.definition": metrics.definition(self._definition)})
        if self.spans and (due_at := state.origin.at):
            name, until = f"delay {self._definition}", min(due_at, state.now)
            self.spans.backdate(name, self.spans.about, self._created_at, until)

    def _ended(self, state: State, ending: Ending, at: datetime) -> None:
        status = "terminated" if state.terminated else str(ending.status)
        code = ending.failure.code if ending.failure else None
        if spans := self.spans:
            about = spans.about | {"durable.status": status, "durable.node": ending.node}
            if state.owner:
                about["durable.owner"] = state.owner
            if state.origin.restarts:
                about["durable.restarts"] = state.origin.restarts
            if state.timed_from != state.started_at:
                about["durable.retried"] = True
            spans.backdate(f"run {self._definition}", about, self._created_at, at, code=code)
        if metrics := self._metrics:
            key = metrics.definition(self._definition)
            labels = {"durable.definition": key, "durable.status": status}
            metrics.instance_duration.record(_seconds(self._created_at, at), labels, self._context)
            metrics.ended.add(1, labels | {"error.type": metrics.code(code)} if code else labels)


def _is_new(stored: Stored, state: State) -> bool:
    """Say whether no worker has yet committed anything for it. A fork is born with a snapshot."""
    untouched = state.now == state.started_at if stored.snapshot else not state.origin.restarts
    return untouched and all(isinstance(event, _BEFORE_ANY_WORKER) for event in stored.events)


def _waiting(state: State) -> Work | None:
    """Return the work whose wait is open. It stays so while it escalates or its check backs off."""
    work = state.work
    if work is None or state.stage is Stage.ENDED:
        return None
    if work.action:
        return state.escalations.parked if state.escalations else None
    return work if state.stage is Stage.PARKED or work.checking else None


def _ended_by(event: events.Event, state: State) -> str:
    if isinstance(event, events.Signalled):
        return str(event.kind)
    return "terminated" if state.terminated else "cancelled" if state.cancelled else "failed"


def _seconds(since: datetime, until: datetime) -> float:
    return max((until - since).total_seconds(), 0)
