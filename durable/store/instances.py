"""Reading where instances stand, and how they ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from durable.machine.records import Ending, Status, Subject
from durable.store.database import Connection, Database
from durable.store.decoding import decode
from durable.store.leases import LIVE_WORKERS
from durable.store.queue import PAUSED

_OWNER = "SELECT owner FROM durable.instances WHERE id = $1::text::uuid"
_ENDINGS = "SELECT id::text, ending FROM durable.instances WHERE id = ANY($1::uuid[])"
_STANDING = f"""
WITH live AS ({LIVE_WORKERS})
SELECT durable.now(), i.ended_at, q.worker_id IS NOT NULL, q.ready_at IS NOT NULL, {PAUSED},
       q.paused IS TRUE, q.gated IS TRUE, q.step_type,
       (SELECT name FROM live WHERE id = q.worker_id),
       ARRAY(SELECT DISTINCT unnest(step_types) FROM live)
FROM durable.instances i LEFT JOIN durable.queue q ON q.instance_id = i.id WHERE i.id = $1
"""
_SET_VERSIONS = """
UPDATE durable.instances SET version_id = ($2::bigint[])[array_position($1::uuid[], id)]
WHERE id = ANY($1::uuid[])
"""
_LOCK_FAILED_ALONE = """
SELECT id::text FROM durable.instances
WHERE id = ANY($1::uuid[]) AND status = 'failed' AND fan_id IS NULL FOR UPDATE SKIP LOCKED
"""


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
    owner: str | None
    parent_id: str | None
    subject: Subject | None


@dataclass(frozen=True, slots=True)
class Standing:
    """An instance's place in the queue, and whether any live worker could take it."""

    now: datetime
    ended_at: datetime | None
    held: bool
    ready: bool
    owner_paused: bool
    paused: bool
    gated: bool
    step_type: str | None
    """What it is queued for. None once it has ended."""
    worker: str | None
    served: list[str]
    """The step types of all live workers, with "" if there is any that runs steps."""


async def endings(db: Database, instance_ids: Sequence[str]) -> dict[str, Ending | None]:
    """Map each id that exists to its ending, which is None while it is live."""
    rows = await db.fetch(_ENDINGS, instance_ids)
    return {id: ending and decode_ending(db, ending) for id, ending in rows}


def decode_ending(db: Database, text: str) -> Ending:
    """Read an instance's `ending` column."""
    return decode(Ending, db.unseal(text))


async def owner_of(db: Database, instance_id: str, conn: "Connection | None") -> str | None:
    """Return an instance's owner, which is "" for the application's, or None if it is unknown."""
    rows = await db.fetch(_OWNER, instance_id, conn=conn)
    return rows[0][0] if rows else None


async def standing(db: Database, instance_id: str) -> Standing | None:
    """Read where an instance stands with the workers."""
    rows = await db.fetch(_STANDING, instance_id)
    return Standing(*rows[0]) if rows else None


async def set_versions(db: Database, version_ids: dict[str, int], conn: Connection) -> None:
    """Move locked instances, by id, to other versions, in the transaction that records why."""
    await db.fetch(_SET_VERSIONS, list(version_ids), list(version_ids.values()), conn=conn)


async def lock_failed_alone(db: Database, ids: Sequence[str], conn: Connection) -> list[str]:
    """Lock those that have failed and are in no fan, passing over any that are locked."""
    return [id for (id,) in await db.fetch(_LOCK_FAILED_ALONE, ids, conn=conn)]
