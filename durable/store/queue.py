"""Queue rows: who holds an instance, and the changes to that which are not a worker's commit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from durable.store.database import Connection, Database, Row

WAKE = """
mail = q.mail + 1,
ready_at = CASE WHEN q.worker_id IS NULL THEN coalesce(q.ready_at, durable.now()) END
"""
"""Assignments that make the queue row `q` look at what has arrived, held or not."""

PAUSED = "EXISTS (SELECT FROM durable.paused_owners WHERE owner = q.owner OFFSET 0)"
"""Whether the owner of the queue row `q` is paused."""

_HOLD = f"instance_id::text, epoch, seq, mail, cancellation, {PAUSED}"
_HOLDS = f"SELECT {_HOLD} FROM durable.queue q WHERE instance_id = ANY($1::uuid[])"
_HELD_BY = f"SELECT {_HOLD} FROM durable.queue q WHERE worker_id = $1"
_LOCK = f"SELECT {_HOLD} FROM durable.queue q WHERE instance_id = $1 FOR UPDATE"
_GIVE_BACK = """
UPDATE durable.queue q SET
    worker_id = NULL, ready_at = durable.now(), epoch = nextval('durable.epochs')
FROM unnest($1::uuid[], $2::bigint[]) AS held (id, epoch)
WHERE q.instance_id = ANY(ARRAY[held.id]) AND q.epoch = held.epoch
"""
# Any worker may act on a cancel. It hands the instance on if clean-up needs a step type.
_REQUEST_CANCEL = f"""
UPDATE durable.queue q SET {WAKE}, cancellation = coalesce(q.cancellation, $2), step_type = ''
WHERE instance_id = $1 RETURNING 1
"""
_CANCEL_CHILDREN = f"""
UPDATE durable.queue q SET {WAKE}, cancellation = coalesce(q.cancellation, $2), step_type = ''
WHERE instance_id = ANY(ARRAY(
    SELECT id FROM durable.instances
    WHERE parent_id = $1 AND reply_event IS NOT NULL AND status IS NULL))
"""
_ADOPT = """
WITH fenced AS (
    UPDATE durable.queue SET owner = $3 WHERE instance_id = $1 AND epoch = $2 RETURNING instance_id
)
UPDATE durable.instances SET owner = $3 WHERE id = (SELECT instance_id FROM fenced)
"""
_REOPEN = """
WITH failed AS MATERIALIZED (
    SELECT id, owner, priority, last_seq FROM durable.instances
    WHERE id = $1 AND status = 'failed' FOR UPDATE
), reopened AS (
    UPDATE durable.instances SET
        status = NULL, node = NULL, failure_code = NULL, ending = NULL, last_seq = NULL,
        ended_at = NULL
    WHERE id = (SELECT id FROM failed)
)
INSERT INTO durable.queue (instance_id, owner, priority, seq, epoch)
SELECT id, owner, priority, last_seq, nextval('durable.epochs') FROM failed
RETURNING instance_id::text, epoch, seq, mail, cancellation
"""
_NOW = "SELECT durable.now()"


@dataclass(frozen=True, slots=True)
class Hold:
    """A live instance's fence, and what has arrived for it."""

    id: str
    epoch: int
    seq: int
    mail: int
    cancellation: str | None
    paused: bool = False


async def holds(db: Database, instance_ids: Sequence[str]) -> dict[str, Hold]:
    """Read the fences of those instances that are live."""
    return _by_id(await db.fetch(_HOLDS, instance_ids))


async def held_by(db: Database, worker_id: str) -> dict[str, Hold]:
    """Read what the database says a worker holds."""
    return _by_id(await db.fetch(_HELD_BY, worker_id))


async def give_back(db: Database, held: Sequence[Hold]) -> None:
    """Requeue instances that a worker holds and is not running."""
    await db.fetch(_GIVE_BACK, [hold.id for hold in held], [hold.epoch for hold in held])


async def request_cancel(db: Database, instance_id: str, reason: str) -> bool:
    """Store a cancel and wake the instance. False if it is not live."""
    return bool(await db.fetch(_REQUEST_CANCEL, instance_id, reason))


async def cancel_children(db: Database, parent_id: str, conn: "Connection | None" = None) -> None:
    """Cancel the live children that an instance waits for."""
    await db.fetch(_CANCEL_CHILDREN, parent_id, '"Its parent stopped waiting for it."', conn=conn)


async def adopt(db: Database, instance_id: str, epoch: int, owner: str) -> None:
    """Give a held instance to its subject's owner."""
    await db.fetch(_ADOPT, instance_id, epoch, owner)


async def lock(db: Database, instance_id: str, conn: Connection) -> Hold | None:
    """Lock a live instance until the transaction ends, whoever holds its lease."""
    return _by_id(await db.fetch(_LOCK, instance_id, conn=conn)).get(instance_id)


async def reopen(db: Database, instance_id: str, conn: Connection) -> Hold | None:
    """Make a failed instance live again. The same transaction must commit what it does next."""
    return _by_id(await db.fetch(_REOPEN, instance_id, conn=conn)).get(instance_id)


async def now(db: Database, conn: "Connection | None" = None) -> datetime:
    """Read the database's clock."""
    instant: datetime = (await db.fetch(_NOW, conn=conn))[0][0]
    return instant


def _by_id(rows: list[Row]) -> dict[str, Hold]:
    return {row[0]: Hold(*row) for row in rows}
