"""Where each schedule stands.

A worker takes a row by pushing its `due_at` ahead, which only spares the others the same work.
The fence is the stamp: a position is saved, with the starts that it owes, only over the one read.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from durable.store.database import Database
from durable.store.triggers import refusals
from durable.store.triggers.refusals import Refusal

_PAUSED = "EXISTS (SELECT FROM durable.paused_owners WHERE owner = s.owner OFFSET 0)"
SERVED = f"lane || '' = ANY($1::text[]) AND NOT {_PAUSED}"
"""Whether a worker with the lanes $1 may act on the schedule `s`."""

_TAKE = f"""
WITH chosen AS MATERIALIZED (
    SELECT definition_id, due_at FROM durable.schedules s WHERE due_at <= durable.now() AND {SERVED}
    ORDER BY due_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED
), held AS (
    UPDATE durable.schedules s SET due_at = durable.now() + $3
    FROM chosen c WHERE s.definition_id = ANY(ARRAY[c.definition_id])
    RETURNING s.*, c.due_at AS was_due_at
)
SELECT definition_id, stamp, next_slot, was_due_at, last_slot, starts, cut_short, failures,
       scanned, last_error, version_id, owner, durable.now()
FROM held ORDER BY was_due_at
"""
_SAVED = (
    *("definition_id", "stamp", "next_slot", "due_at", "last_slot"),
    *("starts", "cut_short", "failures", "scanned", "last_error"),
)
_SAVE = f"""
WITH fenced AS (
    UPDATE durable.schedules s SET
        stamp = gen_random_uuid(), {", ".join(f"{name} = n.{name}" for name in _SAVED[2:])}
    FROM unnest(
        $1::bigint[], $2::uuid[], $3::timestamptz[], $4::timestamptz[], $5::timestamptz[],
        $6::integer[], $7::boolean[], $8::integer[], $9::text[], $10::text[]
    ) AS n ({", ".join(_SAVED)})
    WHERE s.definition_id = ANY(ARRAY[n.definition_id]) AND s.stamp = n.stamp
    RETURNING s.definition_id
), chosen AS MATERIALIZED (
    SELECT * FROM unnest($11::bigint[], $12::timestamptz[], $13::text[], $14::boolean[])
        AS c (definition_id, slot, subject, in_line)
    WHERE definition_id = ANY(ARRAY(SELECT definition_id FROM fenced))
), owed AS (
    INSERT INTO durable.pending_starts (definition_id, happened_at, due_at, lane, series)
    SELECT definition_id, slot, durable.now(), split_part(subject, ':', 1), subject
    FROM chosen WHERE NOT in_line
), lined AS (
    INSERT INTO durable.schedule_lines AS l (definition_id, subject, waiting)
    SELECT definition_id, subject, array_agg(slot ORDER BY slot) FROM chosen WHERE in_line
    GROUP BY definition_id, subject
    ON CONFLICT (definition_id, subject) DO UPDATE SET waiting = l.waiting || excluded.waiting
)
SELECT definition_id FROM fenced
"""
_LIST = f"""
SELECT d.key, nullif(s.owner, ''), s.timetable, s.timezone, s.next_slot, s.last_slot, s.starts,
       s.cut_short, {_PAUSED}, s.last_error
FROM durable.schedules s JOIN durable.definitions d ON d.id = s.definition_id
WHERE s.next_slot IS NOT NULL AND $1::text IN ('', s.owner) ORDER BY s.next_slot, d.key, s.owner
LIMIT $2
"""


@dataclass(frozen=True, slots=True)
class Schedule:
    """An active definition's schedule. A `next_slot` in the past is late, or under way."""

    definition: str
    owner: str | None
    timetable: str
    """The cron, or the preset in words."""
    timezone: str
    next_slot: datetime
    last_slot: datetime | None
    last_starts: int
    """How many starts the last slot has asked for."""
    cut_short: bool
    """Whether more subjects matched in the last slot than its `limit`."""
    paused: bool
    problem: str | None
    """The latest error of the last slot, such as one from the host's `scan` or `load`."""


@dataclass(slots=True)
class Position:
    """A schedule that a worker has taken, and moves on."""

    definition_id: int
    stamp: UUID
    next_slot: datetime | None
    due_at: datetime | None
    last_slot: datetime | None
    starts: int
    cut_short: bool
    failures: int
    scanned: str | None
    """None between slots. Within one, the key of the last subject dealt with, or ""."""
    last_error: str | None
    version_id: int
    owner: str
    now: datetime
    chosen: list[tuple[datetime, str]] = field(default_factory=list)
    """The slot and the subject's key, or "", of each start that it now owes."""
    in_line: bool = False
    """Whether those wait for the instances before them."""
    refused: list[Refusal] = field(default_factory=list)


async def take(db: Database, lanes: Sequence[str], most: int, hold: timedelta) -> list[Position]:
    """Take due schedules, the longest due first."""
    return [Position(*row) for row in await db.fetch(_TAKE, lanes, most, hold)]


async def save(db: Database, positions: Sequence[Position]) -> None:
    """Store positions with their starts and refusals, unless someone else has changed them."""
    ordered = sorted(positions, key=lambda position: position.definition_id)  # The lock order.
    starts = [(p.definition_id, *start, p.in_line) for p in ordered for start in p.chosen]
    columns = (
        *([getattr(position, name) for position in ordered] for name in _SAVED),
        *([start[column] for start in starts] for column in range(4)),
    )
    if not any(position.refused for position in positions):
        await db.fetch(_SAVE, *columns)
        return
    async with db.transaction() as conn:
        saved = {id for (id,) in await db.fetch(_SAVE, *columns, conn=conn)}
        refused = [each for p in ordered if p.definition_id in saved for each in p.refused]
        await refusals.add(db, conn, refused)


async def armed(db: Database, owner: str, most: int | None = None) -> list[Schedule]:
    """List an owner's schedules, or with "" everyone's, the soonest first."""
    return [Schedule(*row) for row in await db.fetch(_LIST, owner, most)]
