"""Creating instances."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from durable import payloads
from durable.machine.events import SEMANTICS
from durable.machine.records import Origin
from durable.store import hints
from durable.store.database import Connection, Database
from durable.store.definitions import CURRENT
from durable.store.hints import Rider

CREATED = """
RETURNING id, owner, priority, slot, (origin::json ->> 'at')::timestamptz AS due_at,
          slot IS NOT NULL OR origin::json ->> 'at' IS NOT NULL AS gated
"""
"""What `enqueue` needs of an insert into the instances, which it knows as `created`."""


def enqueue(host: str) -> str:
    """Return the end of a statement that creates instances. `host` is who holds them, or NULL."""
    return f"""
    gated AS (
        INSERT INTO durable.admissions (instance_id, due_at, slot)
        SELECT id, coalesce(due_at, durable.now()), slot FROM created WHERE gated
    )
    INSERT INTO durable.queue (instance_id, owner, priority, gated, waiting, worker_id, ready_at)
    SELECT id, owner, priority, gated, gated, CASE WHEN NOT gated THEN {host} END,
           CASE WHEN {host} IS NULL AND NOT gated THEN durable.now() END
    FROM created
    RETURNING instance_id::text
    """


# The version is checked here, not just before, so a start that races a publish lands on the
# version that its input was validated for, or on none. Every parameter is text, for any driver.
_START = f"""
WITH created AS (
    INSERT INTO durable.instances (
        id, version_id, created_at, priority, semantics, owner, key_owner, definition, started_by,
        parent_id, root_id, depth, origin, start_key, trace, input, trigger, subject, slot)
    SELECT s.id::uuid, $3::text::bigint, durable.now(), $4::text::integer, $5::text::smallint,
           $1::text, $8::text, $2::text, coalesce(s.started_by, $6::text),
           $9::text::uuid, $10::text::uuid, $11::text::smallint, coalesce(s.origin, $12::text),
           s.start_key, s.trace, s.input, s.trigger, s.subject, s.slot
    FROM {{}} AS s (origin, id, start_key, trace, input, trigger, subject, slot, started_by)
    WHERE $3::text::bigint = ({CURRENT})
    ON CONFLICT (start_key, definition, key_owner) WHERE start_key IS NOT NULL DO NOTHING
    {CREATED}
), {enqueue("$7::text::uuid")}, {hints.CARRIED}
"""
_COLUMNS = [f"${number}::text" for number in range(13, 22)]  # After the twelve of `Terms`.
_START_MANY = _START.format(f"unnest({'[], '.join(_COLUMNS)}[])")
_START_ONE = _START.format(f"(SELECT {', '.join(_COLUMNS)})")  # Arrays would cost it a tenth more.
_BY_KEY = """
SELECT id::text, coalesce(start_input, input), start_key, trace, subject FROM durable.instances
WHERE key_owner = $1::text AND definition = $2::text AND start_key = $3::text
"""
_LINEAGE = (
    "SELECT coalesce(root_id, id)::text, depth, priority FROM durable.instances WHERE id = $1"
)


@dataclass(slots=True)
class Start:
    """One instance to create. `input` and `trigger` are encoded, and `subject` is its key."""

    id: str
    input: str
    key: str | None
    trace: str | None
    subject: str | None = None
    trigger: str = "{}"
    slot: str | None = None
    by: str | None = None
    """Who starts it, where those of one statement differ in that."""
    since: datetime | None = None
    """From when its waits hear events, if that is before it starts."""


@dataclass(frozen=True, slots=True)
class Parent:
    """The instance that starts another. `depth` is the child's."""

    id: str
    root_id: str
    depth: int


@dataclass(frozen=True, slots=True)
class Terms:
    """What the instances of one statement have in common."""

    owner: str
    key_owner: str
    """Whose idempotency keys these are: the caller's, even if a subject gives another `owner`."""
    definition: str
    priority: int = 0
    by: str | None = None
    worker_id: str | None = None
    """Holds the instances from the start, so that no other worker takes an inline run."""
    parent: Parent | None = None
    due_at: datetime | None = None
    """No step runs before this."""


def new_instance_id() -> str:
    """Return a UUIDv7. Ids then sort by time, so new rows go to the end of every index."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    clock, noise = f"{milliseconds:012x}", os.urandom(8).hex()
    variant = "89ab"[int(noise[0], 16) % 4]
    fraction = nanoseconds * 4096 // 1_000_000
    return f"{clock[:8]}-{clock[8:]}-7{fraction:03x}-{variant}{noise[1:4]}-{noise[4:]}"


def first_id_at(instant: datetime, shift: float = 0) -> UUID:
    """Return the id that sorts before all that are made from `shift` seconds after an instant."""
    milliseconds = round((instant.timestamp() + shift) * 1000)
    return UUID(int=min(max(milliseconds, 0), 2**48 - 1) << 80)


def time_of(id: UUID) -> datetime:
    """Return when an id was made."""
    return datetime.fromtimestamp((id.int >> 80) / 1000, UTC)


async def insert(
    db: Database,
    terms: Terms,
    version_id: int,
    starts: Sequence[Start],
    conn: "Connection | None",
    rider: Rider | None = None,
) -> list[str]:
    """Create instances and return their ids.

    One whose key has been used is left out, and all are if the version is no longer current.
    """
    parent, alone = terms.parent, len(starts) == 1
    columns: list[Sequence[str | None]] = [
        [payloads.encode(Origin(terms.due_at, s.since)) if s.since else None for s in starts],
        [start.id for start in starts],
        [start.key for start in starts],
        [start.trace for start in starts],
        db.sealer.seal_all([start.input for start in starts]),
        db.sealer.seal_all([start.trigger for start in starts]),
        [start.subject for start in starts],
        [start.slot for start in starts],
        [start.by for start in starts],
    ]
    rows = await hints.fetch_carrying(
        db,
        rider,
        _START_ONE if alone else _START_MANY,
        terms.owner,
        terms.definition,
        str(version_id),
        str(terms.priority),
        str(SEMANTICS),
        terms.by,
        terms.worker_id,
        terms.key_owner,
        parent and parent.id,
        parent and parent.root_id,
        str(parent.depth if parent else 0),
        terms.due_at and payloads.encode(Origin(at=terms.due_at)),
        *([column[0] for column in columns] if alone else columns),
        conn=conn,
    )
    return [row[0] for row in rows]


async def find_by_key(
    db: Database, terms: Terms, key: str, conn: "Connection | None"
) -> Start | None:
    """Return the instance that was started with this key."""
    rows = await db.fetch(_BY_KEY, terms.key_owner, terms.definition, key, conn=conn)
    return Start(rows[0][0], db.unseal(rows[0][1]), *rows[0][2:]) if rows else None


async def lineage(db: Database, instance_id: str, conn: Connection) -> tuple[str, int, int]:
    """Return an instance's root, depth and priority."""
    ((root_id, depth, priority),) = await db.fetch(_LINEAGE, instance_id, conn=conn)
    return root_id, depth, priority
