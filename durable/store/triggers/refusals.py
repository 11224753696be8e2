"""The starts that triggers were refused. No caller is there to be told, so they are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from durable.limits import EVENT_RETENTION
from durable.store.database import Connection, Database

KEPT = 1_000
"""For each owner and definition, so that a flood of one hides no other's."""

_RETENTION = f"interval '{EVENT_RETENTION.total_seconds()} seconds'"
NEXT_EXPIRY = f"(SELECT min(refused_at) + {_RETENTION} FROM durable.refusals)"

_ADD = """
INSERT INTO durable.refusals (definition, owner, event, subject, correlation, happened_at, cause)
SELECT definition, coalesce(owner, ''), event, subject, correlation, happened_at, cause
FROM unnest(
    $1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::timestamptz[], $7::text[]
) AS r (definition, owner, event, subject, correlation, happened_at, cause)
"""
_SAME = "FROM durable.refusals WHERE owner = k.owner AND definition = k.definition"
# `id + 0` keeps the planner from the primary key, which would read every other definition's rows.
_TRIM = f"""
DELETE FROM durable.refusals WHERE id = ANY(ARRAY(
    SELECT old.id FROM unnest($1::text[], $2::text[]) AS k (owner, definition) CROSS JOIN LATERAL (
        SELECT id {_SAME}
          AND id + 0 <= (SELECT id {_SAME} ORDER BY id + 0 DESC OFFSET {KEPT} LIMIT 1)
        FOR UPDATE SKIP LOCKED
    ) old))
"""
_EXPIRE = f"""
DELETE FROM durable.refusals WHERE id = ANY(ARRAY(
    SELECT id FROM durable.refusals WHERE refused_at <= durable.now() - {_RETENTION}
    ORDER BY refused_at LIMIT 2000 FOR UPDATE SKIP LOCKED))
"""
_LATEST = """
SELECT definition, nullif(owner, ''), event, subject, correlation, happened_at, cause
FROM durable.refusals WHERE $1::text IN ('', owner) AND definition = coalesce($2, definition)
ORDER BY id DESC LIMIT $3
"""


@dataclass(frozen=True, slots=True)
class Refusal:
    """A start that an event or a schedule's slot asked for, and that could not be made."""

    definition: str
    owner: str | None
    """Whose the instance would have been."""
    event: str | None
    """The event's name, or None for a slot."""
    subject: str | None
    """As TYPE:ID."""
    correlation: str | None
    at: datetime
    """When the event was sent, or the slot."""
    cause: str


async def add(db: Database, conn: Connection, refused: Sequence[Refusal]) -> None:
    """Keep refusals, in the place of the oldest where there are too many."""
    if refused:
        columns = ([getattr(each, name) for each in refused] for name in Refusal.__slots__)
        await db.fetch(_ADD, *columns, conn=conn)
        keys = {(each.owner or "", each.definition) for each in refused}
        await db.fetch(_TRIM, *zip(*keys, strict=True), conn=conn)


async def expire(db: Database) -> None:
    """Delete a batch of those that have outlasted their events."""
    await db.fetch(_EXPIRE)


async def latest(db: Database, owner: str, definition: str | None, most: int) -> list[Refusal]:
    """List an owner's refusals, or with "" everyone's, newest first."""
    return [Refusal(*row) for row in await db.fetch(_LATEST, owner, definition, most)]
