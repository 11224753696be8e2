"""Taking instances from the queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from durable.store import histories
from durable.store.database import Connection, Database, Row
from durable.store.fronts import BEGINNING
from durable.store.queue import PAUSED

_LEASE_IS_LIVE = """
EXISTS (SELECT FROM durable.workers WHERE id = $1 AND renewed_at + lease > clock_timestamp())
"""

_SERVED = f"step_type = ANY($2) AND NOT {PAUSED}"

_TAKE_CHOSEN = f"""
taken AS (
    UPDATE durable.queue q SET worker_id = $1, ready_at = NULL, epoch = nextval('durable.epochs')
    FROM chosen WHERE q.instance_id = ANY(ARRAY[chosen.instance_id])
    RETURNING q.*, chosen.turn
)
SELECT t.epoch, t.seq, t.mail, t.orphaned, t.cancellation, t.step_type,
       t.requests IS NOT NULL AS requested, durable.now() AS now,
       ARRAY(
           SELECT ARRAY[phase, scope, value] FROM durable.checkpoints
           WHERE instance_id = t.instance_id
       ) AS checkpoints,
       {histories.COLUMNS}
FROM taken t
CROSS JOIN LATERAL (SELECT * FROM durable.instances WHERE id = t.instance_id OFFSET 0) i
LEFT JOIN LATERAL (
    SELECT * FROM durable.snapshots WHERE t.seq > 1 AND instance_id = t.instance_id OFFSET 0
) s ON true
ORDER BY t.turn
"""

# A lane is one owner's ready work for one step type. `lanes` hops from each to the next along
# the index, so the cost follows the number of lanes and not the backlog, served or unserved.
# Owners then take turns; each one's work goes by priority, started before new, and due time.
_CLAIM = f"""
WITH RECURSIVE lanes (owner, step_type, served, last_served, owners) AS (
    SELECT owner, step_type, served, CASE WHEN served THEN owner END, served::integer FROM (
        SELECT owner, step_type, {_SERVED} AS served FROM durable.queue q
        WHERE ready_at >= $5 AND owner >= $4 AND {_LEASE_IS_LIVE}
        ORDER BY owner, step_type LIMIT 1
    ) first
    UNION ALL
    SELECT n.owner, n.step_type, n.served, CASE WHEN n.served THEN n.owner ELSE l.last_served END,
           l.owners + (n.served AND n.owner IS DISTINCT FROM l.last_served)::integer
    FROM lanes l CROSS JOIN LATERAL (
        SELECT owner, step_type, {_SERVED} AS served FROM durable.queue q
        WHERE ready_at >= $5 AND (owner, step_type) > (l.owner, l.step_type)
        ORDER BY owner, step_type LIMIT 1
    ) n
    WHERE l.owners <= $3
), locked AS MATERIALIZED (
    SELECT l.owners, q.* FROM lanes l CROSS JOIN LATERAL (
        SELECT instance_id, priority, started, ready_at FROM durable.queue
        WHERE ready_at >= $5 AND owner = l.owner AND step_type = l.step_type
        ORDER BY priority DESC, started DESC, ready_at
        LIMIT (SELECT ceil($3::numeric / greatest(max(owners), 1)) FROM lanes)
        FOR UPDATE SKIP LOCKED
    ) q
    WHERE l.served AND l.owners <= $3
), chosen AS MATERIALIZED (
    SELECT instance_id, row_number() OVER (ORDER BY place, owners) AS turn FROM (
        SELECT instance_id, owners, row_number() OVER (
            PARTITION BY owners ORDER BY priority DESC, started DESC, ready_at) AS place
        FROM locked
    ) ranked
    ORDER BY place, owners LIMIT $3
), {_TAKE_CHOSEN}
"""

_CLAIM_ONE = f"""
WITH chosen AS MATERIALIZED (
    SELECT instance_id, 1 AS turn FROM durable.queue q
    WHERE instance_id = $2 AND coalesce(worker_id, $1) = $1 AND step_type <> ALL($3)
      AND NOT gated AND NOT {PAUSED} AND {_LEASE_IS_LIVE}
    FOR UPDATE
), {_TAKE_CHOSEN}
"""


@dataclass(slots=True)
class Claim:
    """An instance that a worker now holds. Its history stays encoded until it is run."""

    id: str
    owner: str
    epoch: int
    seq: int
    mail: int
    orphaned: bool
    cancellation: str | None
    requested: bool
    step_type: str
    checkpoints: dict[str, tuple[str, str]]
    """For each phase, the scope that its latest was saved in and the value as stored."""
    now: datetime
    row: Row


async def claim(
    db: Database,
    worker_id: str,
    step_types: Sequence[str],
    most: int,
    first_owner: str,
    conn: "Connection | None" = None,
    *,
    since: datetime = BEGINNING,
) -> list[Claim]:
    """Take up to `most` instances that need one of `step_types`, from `first_owner` onwards."""
    rows = await db.fetch(_CLAIM, worker_id, step_types, most, first_owner, since, conn=conn)
    return [_read(row) for row in rows]


async def claim_one(
    db: Database,
    worker_id: str,
    instance_id: str,
    unless_for: Sequence[str],
    conn: "Connection | None" = None,
) -> list[Claim]:
    """Take one live instance, ready or asleep, unless another worker holds it.

    It is also left if it is queued for one of the step types in `unless_for`.
    """
    rows = await db.fetch(_CLAIM_ONE, worker_id, instance_id, unless_for, conn=conn)
    return [_read(row) for row in rows]


def _read(row: Row) -> Claim:
    return Claim(
        id=row["id"],
        owner=row["owner"],
        epoch=row["epoch"],
        seq=row["seq"],
        mail=row["mail"],
        orphaned=row["orphaned"],
        cancellation=row["cancellation"],
        requested=row["requested"],
        step_type=row["step_type"],
        checkpoints={phase: (scope, value) for phase, scope, value in row["checkpoints"]},
        now=row["now"],
        row=row,
    )
