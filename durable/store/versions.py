"""A definition's versions, and where their instances stand."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from durable.machine.program import Program
from durable.store.database import Connection, Database
from durable.store.instances import PLAN_AFRESH, PLAN_FREELY

_LIST = """
SELECT number, status, checksum, subject_type, created_at, published_by FROM durable.versions
WHERE definition_id = $1
UNION ALL
SELECT (SELECT coalesce(max(number), 0) + 1 FROM durable.versions WHERE definition_id = $1),
       'draft', checksum, subject_type, saved_at, NULL
FROM durable.drafts WHERE definition_id = $1 AND $2
ORDER BY number DESC
"""
_ID = "SELECT id FROM durable.versions WHERE definition_id = $1 AND number = $2"
_SIBLINGS = """
SELECT max(id) FILTER (WHERE number = $2), max(number) FROM durable.versions
WHERE definition_id = (SELECT definition_id FROM durable.versions WHERE id = $1)
"""
# Live instances are found from the queue and failed ones from an index of their own, so those
# that completed are never read.
_OVERLAY = """
SELECT definition, node, standing, count(*) FROM (
    SELECT i.definition, q.node, CASE WHEN q.waiting OR q.paused THEN 'waiting' ELSE 'running' END
    FROM durable.queue q JOIN durable.instances i ON i.id = q.instance_id
    WHERE i.definition = ANY($3) AND i.version_id = $1 AND ($2::text = '' OR q.owner = $2)
    UNION ALL
    SELECT definition, node, 'failed' FROM durable.instances
    WHERE version_id = $1 AND failure_code IS NOT NULL AND ($2 = '' OR owner = $2)
) found (definition, node, standing)
GROUP BY 1, 2, 3
"""


@dataclass(frozen=True, slots=True)
class VersionSummary:
    """One line of a definition's versions. A draft has the number that it would get now."""

    number: int
    status: Literal["draft", "published", "superseded"]
    checksum: str
    subject_type: str | None
    saved_at: datetime
    published_by: str | None


@dataclass(frozen=True, slots=True)
class NodeCounts:
    """How many instances are running or waiting at a node, and how many failed there."""

    running: int = 0
    waiting: int = 0
    failed: int = 0


async def of_definition(db: Database, id: int, *, with_draft: bool) -> list[VersionSummary]:
    """List a definition's versions, newest first."""
    return [VersionSummary(*row) for row in await db.fetch(_LIST, id, with_draft)]


async def find(db: Database, definition_id: int, number: int) -> int | None:
    """Return the id of the version with this number."""
    rows = await db.fetch(_ID, definition_id, number)
    return rows[0][0] if rows else None


async def find_beside(
    db: Database, version_id: int, number: int, conn: "Connection | None"
) -> tuple[int | None, int]:
    """Return the id of the same definition's version with this number, and its latest number."""
    ((found, latest),) = await db.fetch(_SIBLINGS, version_id, number, conn=conn)
    return found, latest


async def overlay(
    db: Database, version_id: int, key: str, program: Program, owner: str
) -> dict[str, NodeCounts]:
    """Count an owner's instances by node, or with "" everyone's."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    programs = {"/".join([key, *inner.branch]): inner for inner in _nested(program)}
    async with db.transaction() as conn:
        await conn.execute(f"{PLAN_AFRESH}; {PLAN_FREELY}; SET LOCAL enable_bitmapscan = on")
        rows = await db.fetch(_OVERLAY, version_id, owner, list(programs), conn=conn)
    for name, node, standing, count in rows:
        inner = programs[name]
        counts[".".join([*inner.branch, node or inner.trigger.id])][standing] += count
    return {node: NodeCounts(**counts[node]) for node in sorted(counts)}


def _nested(program: Program) -> list[Program]:
    return [program, *(each for inner in program.inline.values() for each in _nested(inner))]
