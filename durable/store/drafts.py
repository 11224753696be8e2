"""Drafts. Whoever writes one holds its definition's lock."""

from dataclasses import dataclass

from durable import payloads
from durable.payloads import Json
from durable.store.database import Connection, Database

_LOAD = """
SELECT graph, checksum, subject_type, unreviewed FROM durable.drafts WHERE definition_id = $1
"""
_SAVE = """
INSERT INTO durable.drafts (definition_id, graph, checksum, subject_type, unreviewed)
VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (definition_id) DO UPDATE
SET graph = $2, checksum = $3, subject_type = $4, unreviewed = $5, saved_at = durable.now()
"""
_DELETE = """
WITH never_published AS (DELETE FROM durable.definitions WHERE id = $1 AND version_id IS NULL)
DELETE FROM durable.drafts WHERE definition_id = $1
"""


@dataclass(frozen=True, slots=True)
class StoredDraft:
    """`unreviewed` holds the kind and value of each flag of an import that nobody has resolved."""

    graph: dict[str, Json]
    checksum: str
    subject_type: str | None
    unreviewed: frozenset[tuple[str, str]] = frozenset()


async def load(db: Database, definition_id: int, conn: "Connection | None") -> StoredDraft | None:
    """Return a definition's draft."""
    for graph, checksum, subject_type, pairs in await db.fetch(_LOAD, definition_id, conn=conn):
        unreviewed = frozenset((kind, value) for kind, value in payloads.decode(pairs))
        return StoredDraft(payloads.decode(graph), checksum, subject_type, unreviewed)
    return None


async def save(db: Database, definition_id: int, draft: StoredDraft, conn: Connection) -> None:
    """Add or replace a definition's draft."""
    graph, unreviewed = payloads.encode(draft.graph), payloads.encode(sorted(draft.unreviewed))
    await db.fetch(
        _SAVE, definition_id, graph, draft.checksum, draft.subject_type, unreviewed, conn=conn
    )


async def delete(db: Database, definition_id: int, conn: Connection) -> None:
    """Delete a draft, and its definition too if that has never been published."""
    await db.fetch(_DELETE, definition_id, conn=conn)
