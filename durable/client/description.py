"""An instance as it stands now, and why it is not moving."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from durable.machine import waking
from durable.machine.interpreter import Interpreter
from durable.machine.records import Failure, SignalKind, Status, Subject
from durable.machine.state import Stage, State
from durable.payloads import Json
from durable.runtime.programs import Compiled
from durable.runtime.telemetry import tracing
from durable.steps.builtin import BUILT_IN
from durable.steps.subjects import subject_lane
from durable.store import fans
from durable.store.histories import Stored
from durable.store.instances import Standing

_OVERDUE = timedelta(seconds=5)


@dataclass(frozen=True, slots=True)
class WaitingFor:
    """One thing that would move a waiting instance: an event, a condition or a time."""

    kind: SignalKind
    event: str | None = None
    correlation: str | None = None
    due_at: datetime | None = None

    def __str__(self) -> str:
        if self.due_at:
            return f"the {self.kind} at {self.due_at.isoformat(timespec='seconds')}"
        if self.event is None:
            return "its condition"
        if self.event == fans.SETTLED:
            return "its children"
        if topic := engine_topic(self.event):
            return f"the {topic} {self.correlation}"
        address = "" if self.correlation is None else f' with correlation "{self.correlation}"'
        return f'the event "{self.event}"{address}'


@dataclass(frozen=True, slots=True)
class Description:
    """What `Instance.describe` returns."""

    id: str
    definition: str
    version: int
    owner: str | None
    subject: Subject | None
    started_by: str | None
    parent_id: str | None
    forked_from: str | None
    trace_id: str | None
    """The id of its OpenTelemetry trace, as 32 hex digits, once it has one."""
    status: Status
    node: str
    input: Json
    vars: dict[str, Json]
    output: Json
    failure: Failure | None
    reason: str | None
    """The reason given to `cancel`, or by the `end` node."""
    started_at: datetime
    ended_at: datetime | None
    waiting_for: list[WaitingFor]
    why: str | None
    """Why a live instance is not moving. None while a worker runs it, and once it has ended."""
    upgrade_refusal: str | None
    """Why its latest upgrade, requested during an attempt, was refused after that attempt."""


def describe(
    version: Compiled, interpreter: Interpreter, standing: Standing, stored: Stored
) -> Description:
    """Put together an instance's state and its place in the queue."""
    state = interpreter.state
    ended = state.stage is Stage.ENDED
    status = state.status if ended else _live_status(state, standing)
    waiting_for = _waiting_for(interpreter) if state.status is Status.WAITING else []
    return Description(
        id=state.instance_id,
        definition=version.definition,
        version=version.number,
        owner=state.owner,
        subject=state.subject,
        started_by=state.by,
        parent_id=stored.parent_id,
        forked_from=state.origin.forked_from,
        trace_id=tracing.ids(stored.trace).get("trace_id"),
        status=status,
        node=state.node,
        input=state.input,
        vars=state.vars,
        output=state.output,
        failure=state.failure,
        reason=state.ending.reason if ended and state.ending else None,
        started_at=state.started_at,
        ended_at=standing.ended_at if ended else None,
        waiting_for=waiting_for,
        why=None if ended else _why(interpreter, standing, waiting_for),
        upgrade_refusal=state.upgrade_refusal,
    )


def engine_topic(event: str) -> str | None:
    """Say what one of the engine's own events is about, such as "approval". None for a user's."""
    rest = event.removeprefix("durable.")
    return None if rest == event else rest.partition(" ")[0]


def waiting_sentence(waiting_for: list[WaitingFor]) -> str:
    """Return what `why` begins with when nothing else holds an instance up."""
    return f"It is waiting for {', or '.join(map(str, waiting_for))}."


def _live_status(state: State, standing: Standing) -> Status:
    # A pause or a resume counts from when it is asked for, though a worker may have yet to see it.
    if standing.paused:
        return Status.PAUSED
    waiting = standing.gated or state.waiting
    return Status.WAITING if waiting else Status.RUNNING


def _waiting_for(interpreter: Interpreter) -> list[WaitingFor]:
    state = interpreter.state
    parking = state.work.parking if state.work and state.stage is Stage.PARKED else None
    listeners = parking.listeners if parking else ()
    return [
        *(WaitingFor(SignalKind.EVENT, on.event, on.correlation) for on in listeners),
        *([WaitingFor(SignalKind.CONDITION)] if parking and parking.condition is not None else []),
        *(WaitingFor(alarm.kind, due_at=alarm.due_at) for alarm in waking.alarms(state)),
    ]


def _why(interpreter: Interpreter, standing: Standing, waiting_for: list[WaitingFor]) -> str | None:
    state = interpreter.state
    if standing.held and standing.worker is None:
        return "Its worker has stopped renewing its lease. The next live worker will take it over."
    if standing.paused:
        return "It is paused. Resume it to go on."
    if standing.owner_paused:
        return f'Its owner "{state.owner}" is paused.'
    if standing.gated and state.started_at > standing.now:
        return f"It is due to start at {state.started_at.isoformat(timespec='seconds')}."
    if standing.gated and interpreter.program.concurrency:
        return "It is waiting for its turn under settings.concurrency."
    if standing.ready or standing.gated:
        step_type = interpreter.handler_type()
        if step_type and step_type not in BUILT_IN and step_type not in standing.served:
            return f'No live worker serves the step type "{step_type}". Start one that does.'
        if "" not in standing.served:
            return "No worker is running. Start one with `durable-worker MODULE:APP`."
        if (
            state.subject
            and state.unread
            and subject_lane(state.subject.type) not in standing.served
        ):
            return (
                f'No live worker has the subject type "{state.subject.type}". Start one that has.'
            )
        return "It is queued for a free worker, or for room under its step type's limits."
    if not waiting_for:
        return None
    why = waiting_sentence(waiting_for)
    if any(part.due_at and part.due_at + _OVERDUE < standing.now for part in waiting_for):
        why += " That is overdue: check that a worker with the timers role is running."
    return why
