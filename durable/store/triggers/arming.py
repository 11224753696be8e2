"""Writing a definition's trigger rows, in the transaction that changes the definition."""

from dataclasses import dataclass
from datetime import datetime

from durable.store.database import Connection, Database

_ACTIVE = """
SELECT d.id, d.owner, v.id, v.subject_type, v.graph
FROM durable.definitions d JOIN durable.versions v ON v.id = d.version_id
WHERE d.id = $1 AND d.status = 'active'
"""
_ARM_EVENT = """
INSERT INTO durable.event_triggers AS t (definition_id, owner, event) VALUES ($1, $2, $3)
ON CONFLICT (definition_id) DO UPDATE SET event = excluded.event, armed_at = excluded.armed_at
WHERE t.event <> excluded.event
"""
_ARM_HOOK = """
INSERT INTO durable.hooks (definition_id, id, secret) VALUES ($1, $2, $3)
ON CONFLICT (definition_id) DO UPDATE SET armed = true
"""
_LOCK_SCHEDULE = """
SELECT next_slot FROM durable.schedules WHERE definition_id = $1 FOR NO KEY UPDATE
"""
_ARM_SCHEDULE = """
INSERT INTO durable.schedules (
    definition_id, owner, version_id, lane, timetable, timezone, next_slot, due_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $7)
ON CONFLICT (definition_id) DO UPDATE SET
    version_id = $3, lane = $4, timetable = $5, timezone = $6, next_slot = $7, due_at = $7,
    stamp = excluded.stamp
"""
_DISARM = """
WITH event AS (
    DELETE FROM durable.event_triggers WHERE definition_id = $1 AND $2 <> 'event'
), hook AS (
    UPDATE durable.hooks SET armed = false WHERE definition_id = $1 AND $2 <> 'webhook'
)
UPDATE durable.schedules SET
    next_slot = NULL, due_at = NULL, scanned = NULL, failures = 0, last_error = NULL,
    stamp = gen_random_uuid()
WHERE definition_id = $1 AND $2 <> 'schedule' RETURNING 1
"""
_EMPTY_LINES = """
UPDATE durable.schedule_lines SET waiting = '{}' WHERE (definition_id, subject) IN (
    SELECT definition_id, subject FROM durable.schedule_lines
    WHERE definition_id = $1 AND waiting <> '{}' FOR UPDATE)
"""


@dataclass(frozen=True, slots=True)
class Active:
    """An active definition and its current version. `graph` is encoded."""

    id: int
    owner: str
    version_id: int
    subject_type: str | None
    graph: str


async def active(db: Database, conn: Connection, definition_id: int) -> Active | None:
    """Read a definition, unless it is a draft or retired."""
    rows = await db.fetch(_ACTIVE, definition_id, conn=conn)
    return Active(*rows[0]) if rows else None


async def disarm(db: Database, conn: Connection, definition_id: int, but: str) -> None:
    """Stop a definition's triggers, other than that of the kind `but`."""
    if await db.fetch(_DISARM, definition_id, but, conn=conn):
        await db.fetch(_EMPTY_LINES, definition_id, conn=conn)


async def arm_event(db: Database, conn: Connection, definition: Active, event: str) -> None:
    """Have an event start a definition."""
    await db.fetch(_ARM_EVENT, definition.id, definition.owner, event, conn=conn)


async def arm_hook(
    db: Database, conn: Connection, definition: Active, id: str, secret: str
) -> None:
    """Give a definition this id and secret, unless it has had others."""
    await db.fetch(_ARM_HOOK, definition.id, id, secret, conn=conn)


async def lock_schedule(db: Database, conn: Connection, definition: Active) -> datetime | None:
    """Keep workers from moving a schedule on, and return its next slot."""
    rows = await db.fetch(_LOCK_SCHEDULE, definition.id, conn=conn)
    return rows[0][0] if rows else None


async def arm_schedule(
    db: Database,
    conn: Connection,
    definition: Active,
    timetable: str,
    timezone: str,
    next_slot: datetime | None,
) -> None:
    """Set a schedule's next slot. `timetable` and `timezone` are only for people to read."""
    await db.fetch(
        _ARM_SCHEDULE,
        definition.id,
        definition.owner,
        definition.version_id,
        definition.subject_type or "",
        timetable,
        timezone,
        next_slot,
        conn=conn,
    )
