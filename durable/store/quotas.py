"""The `concurrency` and `rate` of step types, across all workers.

An instance runs such a step only on a claim from that step type's lane, and claims under one key
take turns. Its queue row keeps the step type until the attempt's report is committed, so the rows
that are held are the attempts that are running, and however a lease ends, its place is free.
"""

from dataclasses import dataclass
from datetime import timedelta

from durable.store import locks
from durable.store.database import Connection, Database

_RUNNING = "SELECT count(*) FROM durable.queue WHERE worker_id IS NOT NULL AND step_type || '' = $1"
_WINDOW = """
SELECT (SELECT last FROM durable.grants WHERE key = $1
        ORDER BY granted_at DESC, first DESC LIMIT 1),
       g.first, extract(epoch FROM g.granted_at + $2 - durable.now())::float8
FROM (SELECT) always LEFT JOIN LATERAL (
    SELECT * FROM durable.grants WHERE key = $1 AND granted_at > durable.now() - $2::interval
    ORDER BY granted_at, first LIMIT 1
) g ON true
"""
_GRANT = """
WITH expired AS (
    DELETE FROM durable.grants WHERE key = $1 AND granted_at <= durable.now() - $2::interval
)
INSERT INTO durable.grants VALUES ($1, durable.now(), $3, $4)
"""
# Hops from each owner's ready work to the next, as a claim does.
_WANTED = """
WITH RECURSIVE lanes (owner, step_type) AS (
    (SELECT owner, step_type FROM durable.queue WHERE ready_at IS NOT NULL
     ORDER BY owner, step_type LIMIT 1)
    UNION ALL
    SELECT n.* FROM lanes l CROSS JOIN LATERAL (
        SELECT owner, step_type FROM durable.queue
        WHERE ready_at IS NOT NULL AND (owner, step_type) > (l.owner, l.step_type)
        ORDER BY owner, step_type LIMIT 1
    ) n
)
SELECT DISTINCT step_type FROM lanes WHERE step_type = ANY($1::text[])
"""


@dataclass(frozen=True, slots=True)
class Window:
    """The attempts that a rate has allowed within its period."""

    used: int
    last: int
    """The number of the latest."""
    frees_in: float | None
    """Seconds until the oldest leaves the window."""


async def wanted(db: Database, step_types: list[str]) -> list[str]:
    """Return those of the step types that some instance is queued for."""
    return [row[0] for row in await db.fetch(_WANTED, step_types)]


async def take_turn(db: Database, key: str, conn: Connection) -> None:
    """Keep other workers from claiming under a key until the transaction ends."""
    await locks.take(db, "quota", key, conn=conn)


async def running(db: Database, step_type: str, conn: Connection) -> int:
    """Count the attempts of a limited step type that are under way."""
    return int((await db.fetch(_RUNNING, step_type, conn=conn))[0][0])


async def window(db: Database, key: str, seconds: float, conn: Connection) -> Window:
    """Read how much of a rate has been used."""
    ((last, first, frees_in),) = await db.fetch(_WINDOW, key, timedelta(seconds=seconds), conn=conn)
    return Window(0 if first is None else last - first + 1, last or 0, frees_in)


async def grant(
    db: Database, key: str, seconds: float, after: Window, count: int, conn: Connection
) -> None:
    """Count attempts against a rate."""
    numbers = after.last + 1, after.last + count
    await db.fetch(_GRANT, key, timedelta(seconds=seconds), *numbers, conn=conn)
