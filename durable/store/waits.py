"""Wait rows, and waking the instances whose time has come.

A row only wakes its instance. The interpreter then decides, from the state, what has happened.
So a row that fires twice, late or early does no harm, and a timer's is often due a little early.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from durable.machine.commands import DEADLINE, Alarm
from durable.machine.records import Listener, SignalKind, Subject
from durable.store.database import Database
from durable.store.fronts import BEGINNING
from durable.store.queue import FOR_ANY_WORKER, WAKE

TOUCH = "durable.touch"
"""The event that has a subject's condition waits check again. It is not kept once delivered."""

_FIRE_DUE = f"""
WITH due AS MATERIALIZED (
    SELECT ctid AS place, instance_id, any_worker FROM durable.waits
    WHERE due_at BETWEEN $2 AND durable.now() ORDER BY due_at LIMIT $1
), locked AS MATERIALIZED (
    SELECT d.* FROM (
        SELECT instance_id, bool_or(any_worker) AS any_worker, array_agg(place) AS places
        FROM due GROUP BY instance_id
    ) d CROSS JOIN LATERAL (
        SELECT FROM durable.queue WHERE instance_id = d.instance_id FOR UPDATE SKIP LOCKED
    ) q
), fired AS (
    DELETE FROM durable.waits WHERE ctid = ANY(ARRAY(SELECT unnest(places) FROM locked))
), woken AS (
    UPDATE durable.queue q SET {WAKE},
        step_type = CASE WHEN l.any_worker THEN {FOR_ANY_WORKER} ELSE q.step_type END
    FROM locked l WHERE q.instance_id = ANY(ARRAY[l.instance_id])
)
SELECT (SELECT count(*) FROM due), (SELECT count(*) FROM locked),
       (SELECT count(DISTINCT instance_id) FROM due) - (SELECT count(*) FROM locked),
       (SELECT extract(epoch FROM min(due_at) - durable.now())::float8
        FROM durable.waits WHERE due_at > durable.now())
"""


@dataclass(frozen=True, slots=True)
class WaitRow:
    """One reason to wake an instance."""

    kind: SignalKind
    due_at: datetime | None = None
    any_worker: bool = False
    event: str | None = None
    address: str | None = None


@dataclass(frozen=True, slots=True)
class Sweep:
    """What one pass of a service did."""

    found: int
    woken: int
    skipped: int
    """Instances that were locked, and are left for the next pass."""
    next_in: float | None = None
    """Seconds until there is more to do, where that is known."""


def alarm_row(alarm: Alarm) -> WaitRow:
    """Return the row that wakes an instance for an alarm."""
    return WaitRow(alarm.kind, alarm.due_at, any_worker=alarm.key == DEADLINE)


def listener_row(listener: Listener) -> WaitRow:
    """Return the row that wakes an instance for a listener's events."""
    return WaitRow(SignalKind.EVENT, event=listener.event, address=address_of(listener))


def ancestor_rows(listener: Listener, ancestors: Sequence[str]) -> list[WaitRow]:
    """Return the rows that wake a branch for signals to the instances above it."""
    heard = ancestors_heard(listener, ancestors)
    return [WaitRow(SignalKind.EVENT, event=listener.event, address=f"i:{id}") for id in heard]


def ancestors_heard(listener: Listener, ancestors: Sequence[str]) -> Sequence[str]:
    """Return whose signals a listener hears. The engine's own are for one instance alone."""
    return () if listener.event.startswith("durable.") else ancestors


def condition_row(subject: Subject | None, next_poll: datetime) -> WaitRow:
    """Return the row that wakes an instance to check a condition."""
    address = f"s:{subject.key}" if subject else None
    return WaitRow(SignalKind.CONDITION, next_poll, event=TOUCH, address=address)


def address_of(listener: Listener) -> str:
    """Return the address that a listener hears, besides its own instance's signals."""
    if listener.correlation is not None:
        return f"c:{listener.correlation}"
    return "" if listener.subject is None else f"s:{listener.subject}"


async def fire_due(db: Database, most: int, since: datetime = BEGINNING) -> Sweep:
    """Wake the instances of up to `most` due rows."""
    (row,) = await db.fetch(_FIRE_DUE, most, since)
    return Sweep(*row)
