"""Definitions and their immutable versions."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from durable import payloads
from durable.payloads import Json
from durable.store.database import Connection, Database

# The update changes nothing, but it locks the row, so that publishers take turns.
_LOCK_DEFINITION = """
INSERT INTO durable.definitions AS d (owner, key, status) VALUES ($1, $2, 'active')
ON CONFLICT (owner, key) DO UPDATE SET status = d.status
RETURNING id, version_id
"""
_SAME_VERSION = """
SELECT id, number FROM durable.versions
WHERE id = $1 AND checksum = $2 AND subject_type IS NOT DISTINCT FROM $3
"""
_ADD_VERSION = """
WITH superseded AS (
    UPDATE durable.versions SET status = 'superseded'
    WHERE definition_id = $1 AND status = 'published'
), added AS (
    INSERT INTO durable.versions (definition_id, number, status, graph, checksum, subject_type)
    SELECT $1, coalesce(max(number), 0) + 1, 'published', $2, $3, $4
    FROM durable.versions WHERE definition_id = $1
    RETURNING id, number
), current AS (
    UPDATE durable.definitions SET version_id = (SELECT id FROM added) WHERE id = $1
)
SELECT id, number FROM added
"""
CURRENT = """
SELECT version_id FROM durable.definitions
WHERE key = $2::text AND owner IN ($1::text, '') AND status = 'active' ORDER BY owner DESC LIMIT 1
"""
"""The version that the owner $1 starts by the key $2: its own, or else the application's."""

_OVERRIDDEN = """
SELECT 1 FROM durable.definitions WHERE key = $1::text AND owner <> '' AND status = 'active' LIMIT 1
"""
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
class Version:
    """A published graph. `created` is false if publishing found it already current."""

    key: str
    number: int
    checksum: str
    created: bool


async def publish(
    db: Database,
    owner: str,
    key: str,
    graph: Json,
    checksum: str,
    subject_type: str | None,
    rearm: Callable[[Database, Connection, int], Awaitable[None]],
) -> Version:
    """Make a graph the definition's current version, unless it already is."""
    async with db.transaction() as conn:
        (definition,) = await db.fetch(_LOCK_DEFINITION, owner, key, conn=conn)
        same = await db.fetch(
            _SAME_VERSION, definition["version_id"], checksum, subject_type, conn=conn
        )
        (version,) = same or await db.fetch(
            _ADD_VERSION,
            definition["id"],
            payloads.encode(graph),
            checksum,
            subject_type,
            conn=conn,
        )
        await rearm(db, conn, definition["id"])
    return Version(key, version["number"], checksum, created=not same)


async def current_version(
    db: Database, owner: str, key: str, conn: "Connection | None"
) -> int | None:
    """Return the id of the version that a start would use, if the definition is active."""
    rows = await db.fetch(CURRENT, owner, key, conn=conn)
    return rows[0][0] if rows else None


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
