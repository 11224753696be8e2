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
_STATEMENTS = [
    *(f"SELECT FROM durable.{t.name} WHERE {t.rows} FOR UPDATE" for t in OF_INSTANCES if t.is_lock),
    *(f"DELETE FROM durable.{t.name} WHERE {t.rows}" for t in OF_INSTANCES),
]


async def delete_instances(db: Database, ids: Sequence[str], conn: Connection) -> list[str]:
    """Delete a batch of instances in a transaction, live or ended, and return the ids of those.

    One that is locked just now is skipped. A worker that runs one loses it, as at a takeover. No
    parent is told, so end a live child first if its parent is to go on.
    """
    await db.fetch(_BY_INDEX, conn=conn)
    locked = [id for (id,) in await db.fetch(_LOCK, ids, conn=conn)]
    for statement in _STATEMENTS if locked else ():
        await db.fetch(statement, locked, conn=conn)
    return locked
