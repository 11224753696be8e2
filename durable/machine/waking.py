"""The rule for what ends a sleep."""

from dataclasses import dataclass
from datetime import datetime

from durable.machine import events
from durable.machine.commands import DEADLINE, Sleep
from durable.machine.records import SignalKind
from durable.payloads import Json


@dataclass(frozen=True, slots=True)
class Match:
    """A stored event that one of a wait's listeners accepts."""

    key: str
    event_id: int
    sent_at: datetime
    payload: Json


def wake(sleep: Sleep, node: str, now: datetime, oldest: Match | None) -> events.Event | None:
    """Return the event that ends the sleep, or None if it goes on.

    Whatever came first wins, however late this is asked. So `oldest` must have been looked for
    no earlier than `now`.
    """
    alarm = sleep.alarms[0] if sleep.alarms else None
    if oldest and (alarm is None or oldest.sent_at <= alarm.due_at):
        return events.Signalled(
            now, node, SignalKind.EVENT, oldest.key, oldest.payload, oldest.event_id
        )
    if sleep.parking and sleep.parking.probe:
        return events.Signalled(now, node, SignalKind.PROBE)
    if alarm is None or alarm.due_at > now:
        return None
    if alarm.key == DEADLINE:
        return events.TimedOut(now)
    return events.Signalled(now, node, alarm.kind)
