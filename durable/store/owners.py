"""Pausing owners, and finding and deleting what is theirs."""

from collections.abc import AsyncIterator, Sequence
from uuid import UUID

from durable.store.database import Connection, Database
from durable.store.tables import Table

_INSTANCES_AT_ONCE = 500
_ROWS_AT_ONCE = 2_000

_PAUSE = "INSERT INTO durable.paused_owners VALUES ($1) ON CONFLICT DO NOTHING RETURNING 1"
_RESUME = "DELETE FROM durable.paused_owners WHERE owner = $1 RETURNING 1"
_PAUSED = "SELECT owner FROM durable.paused_owners WHERE $1::text IN (owner, '') ORDER BY owner"
# As a range of the owner's index. With `owner = $1`, the primary key would give the order too,
# and a plan that took it would read past every other owner's instances.
_INSTANCES = """
SELECT id::text FROM durable.instances
WHERE owner <> '' AND (owner, id) > ($1, $2::uuid) AND owner <= $1
ORDER BY instances.owner, instances.id LIMIT $3
"""
_CHILDREN_OF_OTHERS = """
SELECT id::text FROM durable.instances i
WHERE id = ANY($1::uuid[]) AND status IS NULL AND parent_id IS NOT NULL
  AND owner <> (SELECT owner FROM durable.instances WHERE id = i.parent_id)
"""
_RETIRE = """
UPDATE durable.definitions SET status = 'retired' WHERE id = ANY(ARRAY(
    SELECT id FROM durable.definitions WHERE owner = $1 AND status = 'active' LIMIT 100))
RETURNING id
"""
_DELETE = """
DELETE FROM durable.{table.name} WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM durable.{table.name} WHERE {table.rows} LIMIT {most} FOR UPDATE))
RETURNING 1
"""
_WRITERS = """
SELECT virtualtransaction, pid FROM pg_locks
WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND relation IN ('durable.instances'::regclass, 'durable.events'::regclass)
  AND mode = 'RowExclusiveLock'
"""


async def pause(db: Database, owner: str) -> bool:
    """Keep workers from claiming an owner's instances. False if they were kept already."""
    return bool(await db.fetch(_PAUSE, owner))


async def resume(db: Database, owner: str) -> bool:
    """Undo a pause. False if there was none."""
    return bool(await db.fetch(_RESUME, owner))


async def paused(db: Database, owner: str) -> list[str]:
    """List the paused owners: just this one, or with "" all."""
    return [owner for (owner,) in await db.fetch(_PAUSED, owner)]


async def instance_batches(db: Database, owner: str) -> AsyncIterator[list[str]]:
    """Yield the ids of an owner's instances, oldest first."""
    after = str(UUID(int=0))
    while ids := [id for (id,) in await db.fetch(_INSTANCES, owner, after, _INSTANCES_AT_ONCE)]:
        yield ids
        after = ids[-1]


async def children_of_others(db: Database, instance_ids: Sequence[str]) -> list[str]:
    """Return those of these instances that are live, and whose parent has another owner."""
    return [id for (id,) in await db.fetch(_CHILDREN_OF_OTHERS, instance_ids)]


async def retire_some(db: Database, owner: str, conn: Connection) -> list[int]:
    """Retire a batch of an owner's active definitions, and return their ids."""
    return [id for (id,) in await db.fetch(_RETIRE, owner, conn=conn)]


async def delete_rows(db: Database, owner: str, tables: Sequence[Table]) -> int:
    """Delete an owner's rows in these tables, each batch on its own, and count them."""
    count = 0
    for table in tables:
        while rows := await db.fetch(_DELETE.format(table=table, most=_ROWS_AT_ONCE), owner):
            count += len(rows)
    return count


async def open_writers(db: Database) -> dict[str, int | None]:
    """Map each open transaction that has written an instance or an event to its process id."""
    return {row[0]: row[1] for row in await db.fetch(_WRITERS)}
