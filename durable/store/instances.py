"""Finding instances, and reading how they ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import ConfigDict, TypeAdapter

from durable.machine.records import Ending, Status
from durable.store.database import Database, Row

_SUMMARY = """
SELECT i.id::text, i.definition, v.number,
       coalesce(i.status, CASE WHEN q.waiting THEN 'waiting' ELSE 'running' END),
       coalesce(i.node, q.node), i.failure_code, i.created_at, i.ended_at
FROM durable.instances i
JOIN durable.versions v ON v.id = i.version_id
LEFT JOIN durable.queue q ON q.instance_id = i.id
"""
# Planned afresh for each call, which drops the filters that are not in use.
_SEARCH = f"""{_SUMMARY}
WHERE ($1::text IS NULL OR i.definition = $1)
  AND ($2::text IS NULL OR CASE $2
        WHEN 'running' THEN NOT q.waiting
        WHEN 'waiting' THEN q.waiting
        WHEN 'failed' THEN i.failure_code IS NOT NULL
        ELSE i.status = $2 END)
  AND ($3::text IS NULL OR i.failure_code = $3)
  AND ($4::timestamptz IS NULL OR i.created_at >= $4)
  AND ($5::timestamptz IS NULL OR i.created_at < $5)
  AND ($6::uuid IS NULL OR i.id < $6)
ORDER BY i.id DESC LIMIT $7
"""
_PLAN_AFRESH = "SET LOCAL plan_cache_mode = force_custom_plan"
_ENDINGS = "SELECT id::text, ending FROM durable.instances WHERE id = ANY($1::uuid[])"
_STANDING = """
WITH live AS (SELECT * FROM durable.workers WHERE renewed_at + lease > clock_timestamp())
SELECT durable.now(), i.ended_at, q.worker_id IS NOT NULL, q.ready_at IS NOT NULL,
       (SELECT name FROM live WHERE id = q.worker_id),
       ARRAY(SELECT DISTINCT unnest(step_types) FROM live)
FROM durable.instances i LEFT JOIN durable.queue q ON q.instance_id = i.id WHERE i.id = $1
"""
_SET_TRACE = """
UPDATE durable.instances i SET trace = t.trace FROM unnest($1::uuid[], $2::text[]) AS t (id, trace)
WHERE i.id = ANY(ARRAY[t.id]) AND i.trace IS NULL
"""
_ENDING = TypeAdapter(list[Ending], config=ConfigDict(defer_build=True))


@dataclass(frozen=True, slots=True)
class InstanceSummary:
    """One line of a search."""

    id: str
    definition: str
    version: int
    status: Status
    node: str | None
    failure_code: str | None
    started_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True, slots=True)
class Search:
    """Filters, each of which may be None, and a place in the results."""

    definition: str | None
    status: Status | None
    failure_code: str | None
    since: datetime | None
    until: datetime | None
    before_id: str | None
    most: int


@dataclass(frozen=True, slots=True)
class Standing:
    """An instance's place in the queue, and whether any live worker could take it."""

    now: datetime
    ended_at: datetime | None
    held: bool
    ready: bool
    worker: str | None
    served: list[str]
    """The step types of all live workers, with "" if there is any that runs steps."""


async def search(db: Database, by: Search) -> list[InstanceSummary]:
    """List instances, newest first."""
    filters = (by.definition, by.status, by.failure_code, by.since, by.until)
    async with db.transaction() as conn:
        await conn.execute(_PLAN_AFRESH)
        rows = await db.fetch(_SEARCH, *filters, by.before_id, by.most, conn=conn)
    return [_summary(row) for row in rows]


async def endings(db: Database, instance_ids: Sequence[str]) -> dict[str, Ending | None]:
    """Map each id that exists to its ending, which is None while it is live."""
    rows = await db.fetch(_ENDINGS, instance_ids)
    return {id: ending and _ENDING.validate_json(f"[{ending}]")[0] for id, ending in rows}


async def standing(db: Database, instance_id: str) -> Standing | None:
    """Read where an instance stands with the workers."""
    rows = await db.fetch(_STANDING, instance_id)
    return Standing(*rows[0]) if rows else None


async def set_traces(db: Database, traces: Sequence[tuple[str, str]]) -> None:
    """Store the trace context of instances that were started without one."""
    await db.fetch(_SET_TRACE, [id for id, _ in traces], [trace for _, trace in traces])


def _summary(row: Row) -> InstanceSummary:
    id, definition, version, status, *rest = row
    return InstanceSummary(id, definition, version, Status(status), *rest)
