"""Counts across all instances. Each reads a bounded number of rows, whatever is stored."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from durable.store.database import Connection, Database
from durable.store.leases import LIVE_WORKERS
from durable.store.starts import first_id_at, time_of

MOST_STARTS = 200_000
MOST_LIVE = 100_000
MOST_TROUBLES = 20_000
_MOST_CAUSES = 20

# Finds the newest start that is beyond the most that are counted.
_CUT_OFF = f"""
SELECT id FROM durable.instances WHERE id >= $1 AND ($2::text = '' OR owner = $2)
ORDER BY id DESC OFFSET {MOST_STARTS} LIMIT 1
"""
_WITHIN = "{0} >= b.low AND {0} < b.high AND ($3::text = '' OR owner = $3)"
_STARTED = f"SELECT count(*) FROM durable.instances WHERE {_WITHIN.format('id')}"
# The completed are found by subtraction, so that no row of theirs is read.
_THROUGHPUT = f"""
SELECT ({_STARTED}),
       (SELECT count(*) FROM durable.queue WHERE {_WITHIN.format("instance_id")}),
       ({_STARTED} AND failure_code IS NOT NULL),
       ({_STARTED} AND stopped_at IS NOT NULL AND failure_code IS NULL)
FROM unnest($1::uuid[], $2::uuid[]) AS b (low, high)
"""
_LIVE = f"""
SELECT count(*) FILTER (WHERE held AND NOT paused),
       count(*) FILTER (WHERE NOT (held OR waiting OR paused)),
       count(*) FILTER (WHERE waiting AND NOT (held OR paused)), count(*) FILTER (WHERE paused)
FROM (
    SELECT worker_id IS NOT NULL AS held, waiting, paused FROM durable.queue
    WHERE $1::text = '' OR owner = $1 LIMIT {MOST_LIVE}
) q
"""
_READY = "FROM durable.queue WHERE ready_at IS NOT NULL AND ($1::text = '' OR owner = $1)"
# It hops from lane to lane, as a claim does, so that a deep one hides no other.
_BACKLOG = f"""
WITH RECURSIVE lanes AS (
    (SELECT owner, step_type {_READY} ORDER BY owner, step_type LIMIT 1)
    UNION ALL
    SELECT n.* FROM lanes l CROSS JOIN LATERAL (
        SELECT owner, step_type {_READY} AND (owner, step_type) > (l.owner, l.step_type)
        ORDER BY owner, step_type LIMIT 1
    ) n
)
SELECT nullif(step_type, ''), sum(depth)::bigint, min(oldest),
       step_type IN (SELECT unnest(step_types) FROM ({LIVE_WORKERS}) w)
FROM lanes l CROSS JOIN LATERAL (
    SELECT count(*) AS depth, min(ready_at) AS oldest FROM (
        SELECT ready_at FROM durable.queue
        WHERE ready_at IS NOT NULL AND owner = l.owner AND step_type = l.step_type
        ORDER BY priority DESC, started DESC, ready_at LIMIT {MOST_LIVE}
    ) first
) counted
GROUP BY step_type ORDER BY 4, 3
"""
_GROUPED = f"""
SELECT definition, node, code, count(*), (array_agg(id))[1]::text, sum(count(*)) OVER ()::bigint
FROM ({{}} LIMIT {MOST_TROUBLES}) found (definition, node, code, id)
GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT {_MOST_CAUSES}
"""
_FAILURES = _GROUPED.format("""
SELECT definition, node, failure_code, id FROM durable.instances
WHERE failure_code IS NOT NULL AND stopped_at >= $2 AND ($1::text = '' OR owner = $1)
ORDER BY stopped_at DESC
""")
_RETRIES = _GROUPED.format("""
SELECT (SELECT definition FROM durable.instances WHERE id = w.instance_id),
       (SELECT node FROM durable.queue WHERE instance_id = w.instance_id), NULL, instance_id
FROM durable.waits w WHERE kind = 'retry' AND ($1::text = '' OR owner = $1)
""")
_HOLDING = f"""
SELECT name, renewed_at, step_types, (SELECT count(*) FROM durable.queue WHERE worker_id = w.id)
FROM ({LIVE_WORKERS}) w ORDER BY name
"""
_CLOCKS = "SELECT durable.now(), statement_timestamp()"


@dataclass(frozen=True, slots=True)
class Bucket:
    """The instances that started in one stretch of time from `at`, by where they stand now."""

    at: datetime
    started: int
    completed: int
    live: int
    failed: int
    cancelled: int


@dataclass(frozen=True, slots=True)
class LiveCounts:
    """The instances that have not ended. A `queued` one could run, and no worker has it yet."""

    running: int
    queued: int
    waiting: int
    paused: int


@dataclass(frozen=True, slots=True)
class Lane:
    """The work that is ready for one step type, or with None for any worker."""

    step_type: str | None
    depth: int
    oldest: datetime
    served: bool
    """Whether any live worker could take it."""


@dataclass(frozen=True, slots=True)
class Cause:
    """Instances in the same trouble at one node. `message` is that of the one in `example`."""

    definition: str
    node: str
    code: str | None
    count: int
    example: str
    message: str = ""


@dataclass(frozen=True, slots=True)
class WorkerSummary:
    """A process whose lease is live. `holding` counts the instances that it is running."""

    name: str
    renewed_at: datetime
    step_types: list[str]
    holding: int


async def clocks(db: Database, conn: Connection) -> tuple[datetime, datetime]:
    """Return the database's time, which tests move, and the real one, which ids follow."""
    ((now, real),) = await db.fetch(_CLOCKS, conn=conn)
    return now, real


async def cut_off(db: Database, owner: str, since: datetime, conn: Connection) -> datetime | None:
    """Return how far back starts can be counted, if there are too many since then."""
    rows = await db.fetch(_CUT_OFF, first_id_at(since), owner, conn=conn)
    return time_of(rows[0][0]) if rows else None


async def throughput(
    db: Database, owner: str, times: list[datetime], width: timedelta, conn: Connection
) -> list[Bucket]:
    """Count the starts in the stretch that begins at each time."""
    lows, highs = ([first_id_at(at + shift) for at in times] for shift in (timedelta(), width))
    rows = await db.fetch(_THROUGHPUT, lows, highs, owner, conn=conn)
    return [
        Bucket(at, started, started - sum(others), *others)
        for at, (started, *others) in zip(times, rows, strict=True)
    ]


async def live(db: Database, owner: str, conn: Connection) -> LiveCounts:
    """Count live instances."""
    return LiveCounts(*(await db.fetch(_LIVE, owner, conn=conn))[0])


async def backlog(db: Database, owner: str, conn: Connection) -> list[Lane]:
    """List the ready work: first what no worker serves, then what has waited longest."""
    return [Lane(*row) for row in await db.fetch(_BACKLOG, owner, conn=conn)]


async def failures(
    db: Database, owner: str, since: datetime, conn: Connection
) -> tuple[list[Cause], int]:
    """Return the commonest causes of the failures since a time, and the count of all."""
    return await _causes(db, _FAILURES, conn, owner, since)


async def retries(db: Database, owner: str, conn: Connection) -> tuple[list[Cause], int]:
    """Return the nodes where most instances are backing off, with no code, and the count of all."""
    return await _causes(db, _RETRIES, conn, owner)


async def workers(db: Database, conn: Connection) -> list[WorkerSummary]:
    """List the live workers by name."""
    return [
        WorkerSummary(name, renewed_at, sorted(filter(None, lanes)), holding)
        for name, renewed_at, lanes, holding in await db.fetch(_HOLDING, conn=conn)
    ]


async def _causes(
    db: Database, statement: str, conn: Connection, *args: object
) -> tuple[list[Cause], int]:
    rows = await db.fetch(statement, *args, conn=conn)
    return [Cause(*row[:-1]) for row in rows], rows[0][-1] if rows else 0
