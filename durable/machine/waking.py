"""The rules for what ends a sleep."""

from dataclasses import dataclass
from datetime import datetime

from durable.machine import escalating, events
from durable.machine.commands import DEADLINE, Alarm, Sleep
from durable.machine.records import SignalKind
from durable.machine.state import Stage, State
from durable.payloads import Json


@dataclass(frozen=True, slots=True)
class Match:
    """A stored event that one of a wait's listeners accepts."""

    key: str
    event_id: int
    sent_at: datetime
    payload: Json
    by: str | None = None
    trace: str | None = None


def alarms(state: State) -> tuple[Alarm, ...]:
    """List the deadlines in force, soonest first."""
    found = []
    if work := state.work:
        if state.stage is Stage.BACKING_OFF and work.retry_at:
            found.append(Alarm(work.retry_at, SignalKind.RETRY))
        if state.stage is Stage.PARKED and work.parking:
            if work.parking.until:
                found.append(Alarm(work.parking.until, SignalKind.TIMER))
            if work.parking.timeout:
                found.append(Alarm(work.parking.timeout, SignalKind.TIMEOUT))
            if state.escalations:
                found += escalating.alarms(state.escalations)
    if state.deadline:
        found.append(Alarm(state.deadline, SignalKind.TIMEOUT, DEADLINE))
    return tuple(sorted(found, key=lambda alarm: alarm.due_at))


def wake(
    sleep: Sleep, node: str, now: datetime, oldest: Match | None, met: Json = None
) -> events.Event | None:
    """Return the event that ends the sleep, or None if it goes on.

    Whatever came first wins, however late this is asked. So `oldest` must have been looked for
    no earlier than `now`. `met` holds the values that met the wait's condition, if they did.
    There is no use in escalating a wait that has its answer.
    """
    alarm = sleep.alarms[0] if sleep.alarms else None
    ends = (a for a in sleep.alarms if a.kind in (SignalKind.TIMER, SignalKind.TIMEOUT))
    if oldest and all(oldest.sent_at <= end.due_at for end in ends):
        return events.Signalled(
            now, node, SignalKind.EVENT, oldest.key, oldest.payload, oldest.event_id, oldest.by
        )
    if met is not None:
        return events.Signalled(now, node, SignalKind.CONDITION, payload=met)
    if sleep.parking and sleep.parking.probe:
        return events.Signalled(now, node, SignalKind.PROBE)
    if alarm is None or alarm.due_at > now:
        return None
    if alarm.key == DEADLINE:
        return events.TimedOut(now)
    if alarm.kind is SignalKind.ESCALATION and alarm.key:
        return events.Escalated(now, node, int(alarm.key))
    return events.Signalled(now, node, alarm.kind, alarm.key)
