"""One lease for each process, and taking work back from those that let theirs lapse."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from durable.store.database import Database

LIVE_WORKERS = "SELECT * FROM durable.workers WHERE renewed_at + lease > clock_timestamp()"

# A worker that was given up for dead simply registers again. Epochs fence its old attempts.
_RENEW = """
INSERT INTO durable.workers (id, renewed_at, lease, name, step_types, fires_timers)
VALUES ($1, clock_timestamp(), $2, $3, $4, $5)
ON CONFLICT (id) DO UPDATE SET renewed_at = excluded.renewed_at
"""
_RESIGN = "DELETE FROM durable.workers WHERE id = $1"

# Nobody could renew while the database was away, so a lease is counted from its return: from the
# server's start, from the end of its recovery, and from when this process last regained it, $1 ago.
# A frozen process may have left transactions open, whose locks would block its successor.
_EXPIRE = """
WITH noticed AS (
    INSERT INTO durable.recovery SELECT clock_timestamp()
    WHERE NOT EXISTS (SELECT FROM durable.recovery) ON CONFLICT DO NOTHING
), expired AS (
    DELETE FROM durable.workers WHERE id = ANY(ARRAY(
        SELECT id FROM durable.workers w, durable.recovery r
        WHERE greatest(renewed_at, pg_postmaster_start_time(), r.noticed_at,
                       clock_timestamp() - $1::interval) + lease < clock_timestamp()
        FOR UPDATE OF w SKIP LOCKED))
    RETURNING id
)
SELECT (
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE application_name = $2 || expired.id AND usename = current_user
      AND xact_start IS NOT NULL AND pid <> pg_backend_pid()
) FROM expired
"""

_ORPHAN = """
worker_id = NULL, ready_at = durable.now(), epoch = nextval('durable.epochs'),
orphaned = true, started = true, step_type = ''
"""
_REVOKE = f"UPDATE durable.queue SET {_ORPHAN} WHERE instance_id = $1 AND worker_id IS NOT NULL"

# Driven by the queue, not by the rows just deleted: a claim may commit after its worker expired.
_RECLAIM = f"""
WITH RECURSIVE holders (id) AS (
    (SELECT worker_id FROM durable.queue WHERE worker_id IS NOT NULL ORDER BY worker_id LIMIT 1)
    UNION ALL
    SELECT (SELECT worker_id FROM durable.queue WHERE worker_id > h.id ORDER BY worker_id LIMIT 1)
    FROM holders h WHERE h.id IS NOT NULL
), orphans AS MATERIALIZED (
    SELECT q.instance_id
    FROM (SELECT id FROM holders EXCEPT SELECT id FROM durable.workers) gone CROSS JOIN LATERAL (
        SELECT instance_id FROM durable.queue WHERE worker_id = gone.id FOR UPDATE SKIP LOCKED
    ) q
)
UPDATE durable.queue SET {_ORPHAN} WHERE instance_id = ANY(ARRAY(SELECT instance_id FROM orphans))
RETURNING 1
"""

WORKER_LABEL = "durable worker "
"""With a worker's id, the `application_name` of the connections that it opens transactions on."""


@dataclass(frozen=True, slots=True)
class Registration:
    """What a process says of itself. `name` is for people; `id` is new for each process."""

    id: str
    name: str
    lease: float
    step_types: Sequence[str]
    fires_timers: bool = False


async def renew(db: Database, worker: Registration) -> None:
    """Take or extend a lease."""
    lease = timedelta(seconds=worker.lease)
    await db.fetch(_RENEW, worker.id, lease, worker.name, worker.step_types, worker.fires_timers)


async def resign(db: Database, worker_id: str) -> None:
    """End a lease, so that whatever it still holds is taken back at once."""
    await db.fetch(_RESIGN, worker_id)


async def revoke(db: Database, instance_id: str) -> None:
    """Take one instance back as if its worker had died."""
    await db.fetch(_REVOKE, instance_id)


async def reap(db: Database, connected_for: float) -> int:
    """Requeue the instances of workers whose lease has lapsed, and count them."""
    await db.fetch(_EXPIRE, timedelta(seconds=connected_for), WORKER_LABEL)
    return len(await db.fetch(_RECLAIM))
