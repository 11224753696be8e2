"""Creating instances."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from durable.machine.events import SEMANTICS
from durable.store.database import Connection, Database

# The version is checked here, not just before, so a start that races a publish lands on the
# version that its input was validated for, or on none. Every parameter is text, for any driver.
_START = """
WITH created AS (
    INSERT INTO durable.instances (
        id, version_id, created_at, priority, semantics, owner, definition, started_by,
        start_key, trace, input, trigger)
    SELECT s.id::uuid, d.version_id, durable.now(), $4::text::integer, $5::text::smallint,
           d.owner, d.key, $6::text, s.start_key, s.trace, s.input, '{}'
    FROM durable.definitions d,
         unnest($8::text[], $9::text[], $10::text[], $11::text[]) AS s (id, start_key, trace, input)
    WHERE d.owner = $1::text AND d.key = $2::text AND d.version_id = $3::text::bigint
      AND d.status = 'active'
    ON CONFLICT (owner, definition, start_key) WHERE start_key IS NOT NULL DO NOTHING
    RETURNING id, owner, priority, created_at
), queued AS (
    INSERT INTO durable.queue (instance_id, owner, priority, worker_id, ready_at)
    SELECT id, owner, priority, $7::text::uuid, CASE WHEN $7::text IS NULL THEN created_at END
    FROM created
)
SELECT count(*) FROM created
"""
_BY_KEY = """
SELECT id::text, input FROM durable.instances
WHERE owner = $1::text AND definition = $2::text AND start_key = $3::text
"""


@dataclass(frozen=True, slots=True)
class Start:
    """One instance to create. `input` is encoded."""

    id: str
    input: str
    key: str | None
    trace: str | None


@dataclass(frozen=True, slots=True)
class Terms:
    """What the instances of one call have in common."""

    owner: str
    definition: str
    priority: int = 0
    by: str | None = None
    worker_id: str | None = None
    """Holds the instances from the start, so that no other worker takes an inline run."""


def new_instance_id() -> str:
    """Return a UUIDv7. Ids then sort by time, so new rows go to the end of every index."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    clock, noise = f"{milliseconds:012x}", os.urandom(8).hex()
    variant = "89ab"[int(noise[0], 16) % 4]
    fraction = nanoseconds * 4096 // 1_000_000
    return f"{clock[:8]}-{clock[8:]}-7{fraction:03x}-{variant}{noise[1:4]}-{noise[4:]}"


async def insert(
    db: Database, terms: Terms, version_id: int, starts: Sequence[Start], conn: "Connection | None"
) -> int:
    """Create instances and count them. None is made if the version is no longer current."""
    (row,) = await db.fetch(
        _START,
        terms.owner,
        terms.definition,
        str(version_id),
        str(terms.priority),
        str(SEMANTICS),
        terms.by,
        terms.worker_id,
        [start.id for start in starts],
        [start.key for start in starts],
        [start.trace for start in starts],
        [start.input for start in starts],
        conn=conn,
    )
    return int(row[0])


async def find_by_key(
    db: Database, terms: Terms, key: str, conn: "Connection | None"
) -> tuple[str, str] | None:
    """Return the id and the encoded input of the instance that was started with this key."""
    rows = await db.fetch(_BY_KEY, terms.owner, terms.definition, key, conn=conn)
    return (rows[0][0], rows[0][1]) if rows else None
