"""The lines in which slots wait for the instance before them, under `overlap` skip and queue.

A line belongs to one schedule and one subject. Nothing is written when an instance ends, so that
other workflows pay nothing for this: the lines in which a slot waits are polled.
"""

from collections.abc import Sequence

from durable.store.database import Database
from durable.store.triggers.pending import slot_key

_RUNS = f"""(
    EXISTS (
        SELECT FROM durable.pending_starts
        WHERE definition_id = l.definition_id AND series = l.subject AND happened_at = l.slot
        OFFSET 0)
    OR EXISTS (
        SELECT FROM durable.definitions d CROSS JOIN LATERAL (
            SELECT status FROM durable.instances
            WHERE start_key = {slot_key("l.slot", "l.subject")}
              AND definition = d.key AND key_owner = d.owner OFFSET 0
        ) i
        WHERE d.id = l.definition_id AND i.status IS NULL OFFSET 0)
)"""
FREE = f"SELECT * FROM durable.schedule_lines l WHERE waiting <> '{{}}' AND NOT {_RUNS}"
"""The lines whose first waiting slot may start."""

# A line that has moved since this statement's snapshot is left out, for what runs in it is unseen.
_UNMOVED = """
locked AS MATERIALIZED (
    SELECT f.definition_id, f.subject FROM found f CROSS JOIN LATERAL (
        SELECT FROM durable.schedule_lines
        WHERE definition_id = f.definition_id AND subject = f.subject
          AND slot IS NOT DISTINCT FROM f.slot AND waiting = f.waiting
        FOR UPDATE SKIP LOCKED
    ) l
)
"""
_LOCKED = "l.definition_id = ANY(ARRAY[k.definition_id]) AND l.subject = ANY(ARRAY[k.subject])"
_RELEASE = f"""
WITH found AS MATERIALIZED ({FREE} LIMIT $1), {_UNMOVED}, moved AS (
    UPDATE durable.schedule_lines l SET slot = waiting[1], waiting = waiting[2:]
    FROM locked k WHERE {_LOCKED} RETURNING l.*
), owed AS (
    INSERT INTO durable.pending_starts (definition_id, happened_at, due_at, lane, series)
    SELECT definition_id, slot, durable.now(), split_part(subject, ':', 1), subject FROM moved
)
SELECT count(*) FROM moved
"""
_TIDY = f"""
WITH found AS MATERIALIZED (
    SELECT * FROM durable.schedule_lines l
    WHERE definition_id = ANY($1::bigint[]) AND waiting = '{{}}' AND NOT {_RUNS}
), {_UNMOVED}
DELETE FROM durable.schedule_lines l USING locked k WHERE {_LOCKED}
"""
_BUSY = f"""
SELECT subject FROM durable.schedule_lines l
WHERE definition_id = $1 AND subject = ANY($2::text[]) AND (waiting <> '{{}}' OR {_RUNS})
"""


async def release(db: Database, most: int) -> int:
    """Make a pending start of the first slot of each free line, and count them."""
    return int((await db.fetch(_RELEASE, most))[0][0])


async def busy(db: Database, definition_id: int, subjects: Sequence[str]) -> set[str]:
    """Return those of these subjects for which an earlier slot runs or waits."""
    return {row[0] for row in await db.fetch(_BUSY, definition_id, subjects)}


async def tidy(db: Database, definition_ids: Sequence[int]) -> None:
    """Forget these schedules' lines in which nothing runs or waits."""
    if definition_ids:
        await db.fetch(_TIDY, definition_ids)
