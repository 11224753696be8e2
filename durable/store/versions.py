"""A definition's versions."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from durable.store.database import Connection, Database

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


@dataclass(frozen=True, slots=True)
class VersionSummary:
    """One line of a definition's versions. A draft has the number that it would get now."""

    number: int
    status: Literal["draft", "published", "superseded"]
    checksum: str
    subject_type: str | None
    saved_at: datetime
    published_by: str | None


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
