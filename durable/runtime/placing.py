"""Where an instance belongs when it is committed: its lane in the queue, and its wait rows."""

from datetime import datetime, timedelta

from durable.machine import waking
from durable.machine.interpreter import Interpreter
from durable.machine.records import Parking, SignalKind, Subject
from durable.machine.state import Stage, State
from durable.steps.builtin import BUILT_IN
from durable.steps.subjects import subject_lane
from durable.store.waits import WaitRow, alarm_row, ancestor_rows, condition_row, listener_row


def lane(interpreter: Interpreter) -> str:
    """Return the step type that a worker must serve to go on, or "" if any worker can."""
    if subject := subject_to_read(interpreter):
        return subject_lane(subject.type)
    key = interpreter.handler_type()
    return "" if key is None or key in BUILT_IN or interpreter.state.paused else key


def subject_to_read(interpreter: Interpreter) -> Subject | None:
    """Return the subject if going on needs its loader, and no handler of the app's."""
    state, work = interpreter.state, interpreter.state.work
    checks = work and work.parking and work.parking.condition is not None and not work.signal
    if state.unread.startswith("subject") or (checks and interpreter.handler_type() in BUILT_IN):
        return state.subject
    return None


def attempting_effects(interpreter: Interpreter) -> bool:
    """Say whether the next thing is an attempt that needs a commit before it."""
    built_in = BUILT_IN.get(interpreter.handler_type() or "")
    attempting = interpreter.state.stage is Stage.ATTEMPTING
    return attempting and (not built_in or built_in.options.effects)


def bare_timer(state: State) -> datetime | None:
    """Return when the wait ends, if no event or condition could end it sooner."""
    parking = state.work.parking if state.work and state.stage is Stage.PARKED else None
    return parking.until if parking and not (parking.looks_after_commit or state.paused) else None


def wait_rows(state: State, now: datetime, lead: timedelta | None = None) -> list[WaitRow]:
    """List what the instance should be woken for: for a bare timer, `lead` before it is due."""
    if state.paused or state.stage is Stage.ENDED:
        return []
    rows = [alarm_row(alarm) for alarm in waking.alarms(state)]
    if lead and (due_at := bare_timer(state)) and due_at > now:
        early = WaitRow(SignalKind.TIMER, due_at - lead)
        rows = [early if row.kind is SignalKind.TIMER else row for row in rows]
    if state.stage is Stage.PARKED and state.work and (parking := state.work.parking):
        for listener in parking.listeners:
            rows += [listener_row(listener), *ancestor_rows(listener, state.origin.ancestors)]
        if parking.condition is not None:
            rows.append(condition_row(state.subject, _next_poll(parking, now)))
    return rows


def _next_poll(parking: Parking, now: datetime) -> datetime:
    interval = timedelta(seconds=parking.poll or 1)
    return parking.opened_at + ((now - parking.opened_at) // interval + 1) * interval
