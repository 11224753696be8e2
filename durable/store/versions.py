"""A definition's versions, and where their instances stand."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from durable.store.database import Database

_LIST = """
SELECT number, status, checksum, subject_type, created_at FROM durable.versions
WHERE definition_id = $1
UNION ALL
SELECT (SELECT coalesce(max(number), 0) + 1 FROM durable.versions WHERE definition_id = $1),
       'draft', checksum, subject_type, saved_at
FROM durable.drafts WHERE definition_id = $1 AND $2
ORDER BY number DESC
"""
_ID = "SELECT id FROM durable.versions WHERE definition_id = $1 AND number = $2"
# Live instances are found from the queue and failed ones from an index of their own, so those
# that completed cost nothing.
# The children that run its inline graphs have nodes of their own.
_OUTERMOST = "origin::json -> 'branch' ->> 0 IS NULL"
_OVERLAY = f"""
SELECT coalesce(node, $3), count(*) FILTER (WHERE NOT waiting), count(*) FILTER (WHERE waiting),
       count(*) FILTER (WHERE waiting IS NULL)
FROM (
    SELECT q.node, q.waiting FROM durable.queue q
    WHERE $2::text IN (q.owner, '')
      AND (SELECT version_id FROM durable.instances WHERE id = q.instance_id AND {_OUTERMOST}) = $1
    UNION ALL
    SELECT node, NULL FROM durable.instances
    WHERE version_id = $1 AND failure_code IS NOT NULL AND $2 IN (owner, '') AND {_OUTERMOST}
) found
GROUP BY 1 ORDER BY 1
"""


@dataclass(frozen=True, slots=True)
class VersionSummary:
    """One line of a definition's versions. A draft has the number that it would get now."""

    number: int
    status: Literal["draft", "published", "superseded"]
    checksum: str
    subject_type: str | None
    saved_at: datetime


@dataclass(frozen=True, slots=True)
class NodeCounts:
    """How many instances are running or waiting at a node, and how many failed there."""

    running: int
    waiting: int
    failed: int


async def of_definition(db: Database, id: int, *, with_draft: bool) -> list[VersionSummary]:
    """List a definition's versions, newest first."""
    return [VersionSummary(*row) for row in await db.fetch(_LIST, id, with_draft)]


async def find(db: Database, definition_id: int, number: int) -> int | None:
    """Return the id of the version with this number."""
    rows = await db.fetch(_ID, definition_id, number)
    return rows[0][0] if rows else None


async def overlay(
    db: Database, version_id: int, owner: str, first_node: str
) -> dict[str, NodeCounts]:
    """Count an owner's instances by node, or with "" everyone's."""
    rows = await db.fetch(_OVERLAY, version_id, owner, first_node)
    return {node: NodeCounts(*counts) for node, *counts in rows}
