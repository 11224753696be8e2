"""Trees of instances: finding those that may be pruned.

A tree is a head and all that descends from it. A head has no parent, or a parent that has been
deleted, or a live one that has restarted since and so will never ask for it again.

Each statement takes as $1, $2 and $3 the time by which a completed, a failed and a cancelled
instance must have ended, or NULL if those are kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from durable.store.database import Connection, Database

UNCOMPENSATED = "i.failure_code = 'compensation_failed' AND i.undoable"
"""Whether `i` stopped in a compensation. The code alone may be a child's, passed on."""

_OLD = """
i.ended_at <= CASE i.status
    WHEN 'completed' THEN $1::timestamptz WHEN 'failed' THEN $2::timestamptz ELSE $3::timestamptz
END
"""
_OWES = f"""(
    ({UNCOMPENSATED}) IS TRUE
    OR EXISTS (SELECT FROM durable.outbox WHERE instance_id = i.id OFFSET 0)
    OR EXISTS (SELECT FROM durable.admissions WHERE instance_id = i.id OFFSET 0)
    OR EXISTS (SELECT FROM durable.fan_words WHERE instance_id = i.id OFFSET 0)
)"""
_SPENT = f"CASE WHEN {_OLD} THEN NOT {_OWES} ELSE false END"
_IS_HEAD = """(i.parent_id IS NULL OR coalesce((
    SELECT (status IS NULL AND i.created_at < (origin::json ->> 'at')::timestamptz) IS TRUE
    FROM durable.instances WHERE id = i.parent_id), true))
"""
_READ = "id, parent_id, fan_id, created_at, ended_at, status, failure_code, undoable, last_seq"
_MEMBER = f"""
i.id::text, i.parent_id::text, i.fan_id, i.status, i.last_seq, {_SPENT},
EXISTS (SELECT FROM durable.instances WHERE parent_id = i.id OFFSET 0)
"""
_HEADS = f"""
WITH page AS MATERIALIZED (
    SELECT {_READ} FROM durable.instances WHERE id > $4 AND id < $5 ORDER BY id LIMIT $6
)
SELECT (SELECT count(*) FROM page), (SELECT id::text FROM page ORDER BY page.id DESC LIMIT 1),
       ARRAY(SELECT ({_MEMBER}) FROM page i WHERE CASE WHEN {_OLD} THEN {_IS_HEAD} END)
"""
# As a range of the parents' index. With `parent_id = p.id`, the primary key would give the order
# too, and a plan that took it would read on from the last child to the table's end.
_CHILDREN = f"""
SELECT {_MEMBER} FROM (
    SELECT child.*, p.place FROM unnest($4::uuid[]) WITH ORDINALITY AS p (id, place)
    CROSS JOIN LATERAL (
        SELECT {_READ} FROM durable.instances
        WHERE (parent_id, id) > (p.id, CASE p.place WHEN 1 THEN $5::uuid ELSE $6::uuid END)
          AND parent_id <= p.id
        ORDER BY parent_id, id LIMIT $7
    ) child
    LIMIT $7
) i
ORDER BY i.place, i.id
"""
_LOCK = f"""
SELECT locked.id::text FROM unnest($4::uuid[]) AS wanted (id) CROSS JOIN LATERAL (
    SELECT id FROM durable.instances i WHERE id = wanted.id AND {_SPENT} FOR UPDATE SKIP LOCKED
) locked
"""
_DELETE_EMPTY_FANS = """
WITH gone AS (
    DELETE FROM durable.fans f WHERE id = ANY($1::bigint[])
      AND NOT EXISTS (SELECT FROM durable.instances WHERE fan_id = f.id OFFSET 0)
    RETURNING instance_id, id
), items AS (
    DELETE FROM durable.fan_items WHERE instance_id = ANY(ARRAY(SELECT instance_id FROM gone))
      AND fan_id = ANY(ARRAY(SELECT id FROM gone))
)
DELETE FROM durable.fan_words WHERE instance_id = ANY(ARRAY(SELECT instance_id FROM gone))
  AND fan_id = ANY(ARRAY(SELECT id FROM gone))
"""

FIRST_ID = str(UUID(int=0))


class Cutoffs(NamedTuple):
    """For each outcome, the time by which an instance must have ended. None keeps them all."""

    completed: datetime | None
    failed: datetime | None
    cancelled: datetime | None


@dataclass(frozen=True, slots=True)
class Member:
    """One instance of a tree."""

    id: str
    parent_id: str | None
    fan_id: int | None
    status: str | None
    events: int | None
    spent: bool
    """It ended long enough ago, and nothing is owed for it."""
    has_children: bool


async def heads(
    db: Database, cutoffs: Cutoffs, after: str, before: UUID, most: int
) -> tuple[int, str | None, list[Member]]:
    """Look at up to `most` instances in order. Return how many, the last, and the old heads."""
    ((seen, last, found),) = await db.fetch(_HEADS, *cutoffs, after, before, most)
    return seen, last, [Member(*row) for row in found]


async def children(
    db: Database, cutoffs: Cutoffs, parents: Sequence[str], after: str, most: int
) -> list[Member]:
    """List up to `most` children, parent by parent, those of the first from `after` on."""
    rows = await db.fetch(_CHILDREN, *cutoffs, parents, after, FIRST_ID, most)
    return [Member(*row) for row in rows]


async def lock_spent(
    db: Database, cutoffs: Cutoffs, ids: Sequence[str], conn: Connection
) -> set[str]:
    """Lock those of these instances that are still spent, and that nobody else has locked."""
    return {id for (id,) in await db.fetch(_LOCK, *cutoffs, ids, conn=conn)}


async def delete_empty_fans(db: Database, fan_ids: Sequence[int]) -> None:
    """Delete those of these fans whose children have all been deleted."""
    await db.fetch(_DELETE_EMPTY_FANS, fan_ids)
