"""Definitions: finding them, changing their status, and making a version current."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from durable import payloads
from durable.graph.templates import Heading
from durable.payloads import Json
from durable.store.database import Connection, Database, Row

DefinitionStatus: TypeAlias = Literal["draft", "active", "retired"]

# The application's drafts are its own business, so to an owner they do not exist.
_SELECT = """
SELECT d.key, nullif(d.owner, ''), d.status, d.name, d.description,
       CASE WHEN v.id IS NULL THEN draft.subject_type ELSE v.subject_type END, v.number,
       draft.definition_id IS NOT NULL, d.created_at, d.id, d.version_id, v.checksum, d.trial_by
FROM durable.definitions d
LEFT JOIN durable.versions v ON v.id = d.version_id
LEFT JOIN durable.drafts draft ON draft.definition_id = d.id AND $1::text IN (d.owner, '')
"""
_FIND = f"""
{_SELECT} WHERE d.id = coalesce(
    (SELECT id FROM durable.definitions WHERE key = $2::text AND owner = $1),
    (SELECT id FROM durable.definitions WHERE key = $2 AND owner = '' AND version_id IS NOT NULL))
"""
_PAGE = """
($2::text IS NULL OR d.status = $2) AND (d.key, d.owner) > ($3, $4) ORDER BY d.key, d.owner LIMIT $5
"""
_PAGE_OF_ALL = f"{_SELECT} WHERE {_PAGE}"
_PAGE_OF_OWNER = f"""
{_SELECT} WHERE d.owner IN ($1, '') AND (d.owner = $1 OR d.version_id IS NOT NULL AND NOT EXISTS (
    SELECT FROM durable.definitions WHERE key = d.key AND owner = $1))
AND {_PAGE}
"""
_LOCK = "SELECT 1 FROM durable.definitions WHERE owner = $1 AND key = $2 FOR NO KEY UPDATE"
_LOCK_OR_ADD = """
INSERT INTO durable.definitions AS d (owner, key, status, name, description)
VALUES ($1, $2, 'draft', nullif($3, ''), nullif($4, ''))
ON CONFLICT (owner, key) DO UPDATE
SET name = nullif(coalesce($3, d.name), ''), description = nullif(coalesce($4, d.description), '')
"""
_SET_STATUS = "UPDATE durable.definitions SET status = $2 WHERE id = $1"
_SET_TRIAL = "UPDATE durable.definitions SET trial_by = $2 WHERE id = $1"
# A retired definition stays so: a deployment that publishes everything must not undo that.
_ADD_VERSION = """
WITH superseded AS (
    UPDATE durable.versions SET status = 'superseded'
    WHERE definition_id = $1 AND status = 'published'
), added AS (
    INSERT INTO durable.versions (
        definition_id, number, status, graph, checksum, subject_type, published_by)
    SELECT $1, coalesce(max(number), 0) + 1, 'published', $2, $3, $4, $5
    FROM durable.versions WHERE definition_id = $1
    RETURNING id, number
), current AS (
    UPDATE durable.definitions SET
        version_id = (SELECT id FROM added),
        status = CASE status WHEN 'draft' THEN 'active' ELSE status END
    WHERE id = $1
)
SELECT number FROM added
"""
# Two probes, because `owner IN (...)` may read the rows of every owner that has the key.
_ACTIVE = "SELECT version_id FROM durable.definitions WHERE key = $2::text AND status = 'active'"
CURRENT = f"SELECT coalesce(({_ACTIVE} AND owner = $1::text), ({_ACTIVE} AND owner = ''))"
"""The version that the owner $1 starts by the key $2: its own, or else the application's."""

_OVERRIDERS = """
SELECT owner FROM durable.definitions WHERE key = $1::text AND owner <> '' AND status = 'active'
"""
_OVERRIDDEN = f"{_OVERRIDERS} LIMIT 1"
_KEYS = """
SELECT d.key, v.subject_type
FROM durable.definitions d JOIN durable.versions v ON v.id = d.version_id
WHERE d.owner IN ($1::text, '') AND d.status = 'active' ORDER BY d.owner
"""
_LOAD = """
SELECT d.key, v.number, v.subject_type, v.graph
FROM durable.versions v JOIN durable.definitions d ON d.id = v.definition_id
WHERE v.id = $1::text::bigint
"""


@dataclass(frozen=True, slots=True)
class DefinitionSummary:
    """One line of a list of definitions. `version` is the current one's number."""

    key: str
    owner: str | None
    status: DefinitionStatus
    name: str | None
    description: str | None
    subject_type: str | None
    version: int | None
    has_draft: bool
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Stored:
    """A definition as one owner sees it. `checksum` is that of its current version."""

    summary: DefinitionSummary
    id: int
    version_id: int | None
    checksum: str | None
    trial_by: str | None


async def find(db: Database, owner: str, key: str, conn: "Connection | None") -> Stored | None:
    """Return an owner's definition, or else the application's."""
    rows = await db.fetch(_FIND, owner, key, conn=conn)
    return _stored(rows[0]) if rows else None


async def page(
    db: Database, owner: str, status: str | None, after: tuple[str, str], most: int
) -> list[DefinitionSummary]:
    """List by key and owner what an owner sees, or with "" the definitions of all."""
    rows = await db.fetch(_PAGE_OF_OWNER if owner else _PAGE_OF_ALL, owner, status, *after, most)
    return [_stored(row).summary for row in rows]


async def lock(db: Database, owner: str, key: str, conn: Connection) -> Stored | None:
    """Lock an owner's own definition until the transaction ends, so that its editors take turns."""
    locked = await db.fetch(_LOCK, owner, key, conn=conn)
    return await find(db, owner, key, conn) if locked else None


async def lock_or_add(db: Database, owner: str, heading: Heading, conn: Connection) -> Stored:
    """Lock or add a definition, and store any name and description. "" clears."""
    await db.fetch(_LOCK_OR_ADD, owner, heading.key, heading.name, heading.description, conn=conn)
    return _stored((await db.fetch(_FIND, owner, heading.key, conn=conn))[0])


async def set_status(db: Database, id: int, status: DefinitionStatus, conn: Connection) -> None:
    """Retire or activate a definition."""
    await db.fetch(_SET_STATUS, id, status, conn=conn)


async def set_trial(db: Database, id: int, by: str | None, conn: Connection) -> None:
    """Note whose trial the current version is, or that it is nobody's."""
    await db.fetch(_SET_TRIAL, id, by, conn=conn)


async def add_version(
    db: Database,
    id: int,
    graph: Json,
    checksum: str,
    subject_type: str | None,
    by: str | None,
    conn: Connection,
) -> int:
    """Make a graph the current version of a locked definition, and return its number."""
    text = payloads.encode(graph)
    rows = await db.fetch(_ADD_VERSION, id, text, checksum, subject_type, by, conn=conn)
    number: int = rows[0][0]
    return number


async def current_version(
    db: Database, owner: str, key: str, conn: "Connection | None"
) -> int | None:
    """Return the id of the version that a start would use, if the definition is active."""
    rows = await db.fetch(CURRENT, owner, key, conn=conn)
    return rows[0][0] if rows else None


async def overriders(db: Database, key: str) -> set[str]:
    """Return the owners that have an active definition of their own under a key."""
    return {row[0] for row in await db.fetch(_OVERRIDERS, key)}


async def is_overridden(db: Database, key: str, conn: "Connection | None") -> bool:
    """Say whether any owner has an active definition of its own under this key."""
    return bool(await db.fetch(_OVERRIDDEN, key, conn=conn))


async def active_keys(db: Database, owner: str, conn: "Connection | None") -> dict[str, str | None]:
    """Map the keys that an owner can start to their subject types."""
    return {row[0]: row[1] for row in await db.fetch(_KEYS, owner, conn=conn)}


async def load_version(
    db: Database, version_id: int, conn: "Connection | None"
) -> tuple[str, int, str | None, Json]:
    """Return a version's definition key, number, subject type and graph."""
    ((key, number, subject_type, graph),) = await db.fetch(_LOAD, str(version_id), conn=conn)
    return key, number, subject_type, payloads.decode(graph)


def _stored(row: Row) -> Stored:
    *summary, id, version_id, checksum, trial_by = row
    return Stored(DefinitionSummary(*summary), id, version_id, checksum, trial_by)
