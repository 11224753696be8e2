"""Deleting instances, with every row that belongs to them."""

from collections.abc import Sequence

from durable.store.database import Connection, Database
from durable.store.tables import OF_INSTANCES

# Whatever writes for a live instance locks its queue row first, and a retry locks a failed one's
# own row. With both held, the statements that follow see all that has been written, and nothing
# more can be. One that a retry has just revived has neither a status nor a lock, and is skipped.
_LOCK = """
WITH live AS MATERIALIZED (
    SELECT instance_id FROM durable.queue WHERE instance_id = ANY($1::uuid[]) FOR UPDATE SKIP LOCKED
)
SELECT id::text FROM durable.instances
WHERE id = ANY($1) AND (status IS NOT NULL OR id IN (SELECT instance_id FROM live))
FOR UPDATE SKIP LOCKED
"""
_BY_INDEX = "SELECT set_config('enable_seqscan', 'off', true)"
_IN_USE = """
SELECT instance_id::text FROM durable.{table.name} WHERE {table.rows} AND ctid NOT IN (
    SELECT ctid FROM durable.{table.name} WHERE {table.rows} FOR UPDATE SKIP LOCKED)
"""
# A deleted instance never ends, so this has admission look at the next in line for its slot.
_CALL_NEXT = """
INSERT INTO durable.admissions (instance_id, due_at, slot)
SELECT next.instance_id, durable.now(), next.slot
FROM (SELECT DISTINCT key FROM durable.slots WHERE instance_id = ANY($1::uuid[])) vacated
CROSS JOIN LATERAL (
    SELECT * FROM durable.slots WHERE key = vacated.key AND instance_id <> ALL($1)
    ORDER BY ticket LIMIT 1
) next
"""


async def delete_instances(db: Database, ids: Sequence[str], conn: Connection) -> list[str]:
    """Delete a batch of instances in a transaction, live or ended, and return the ids of those.

    One that is in use just now is skipped. A worker that runs one loses it, as at a takeover. No
    parent is told, so end a live child first if its parent is to go on.
    """
    await db.fetch(_BY_INDEX, conn=conn)
    ours = [id for (id,) in await db.fetch(_LOCK, ids, conn=conn)]
    for table in (table for table in OF_INSTANCES if table.is_lock):
        busy = {id for (id,) in await db.fetch(_IN_USE.format(table=table), ours, conn=conn)}
        ours = [id for id in ours if id not in busy]
    if ours:
        await db.fetch(_CALL_NEXT, ours, conn=conn)
        for table in OF_INSTANCES:
            await db.fetch(f"DELETE FROM durable.{table.name} WHERE {table.rows}", ours, conn=conn)
    return ours
