"""Queue rows: who holds an instance, and the changes to that which are not a worker's commit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from durable import payloads
from durable.store.database import Connection, Database, Row

WAKE = """
mail = q.mail + 1,
ready_at = CASE
    WHEN q.worker_id IS NULL AND NOT q.gated THEN coalesce(q.ready_at, durable.now()) END
"""
"""Assignments that make the queue row `q` look at what has arrived, held or not."""

ADMIT = """
mail = q.mail + 1, gated = false, waiting = q.waiting AND NOT q.gated,
ready_at = CASE WHEN q.worker_id IS NULL THEN coalesce(q.ready_at, durable.now()) END
"""
"""The same, past its gate."""

FOR_ANY_WORKER = "CASE WHEN q.worker_id IS NULL THEN '' ELSE q.step_type END"
"""The step type of a row that any worker may take. A held one keeps its own, which quotas count."""

PAUSED = "EXISTS (SELECT FROM durable.paused_owners WHERE owner = q.owner OFFSET 0)"
"""Whether the owner of the queue row `q` is paused."""

LOCK_ALL = """
SELECT instance_id FROM durable.queue WHERE instance_id = ANY($1::uuid[])
ORDER BY instance_id FOR UPDATE
"""
"""Waits for the rows of the instances $1, in the one order that all who wait for several use."""

_HOLD = f"""
instance_id::text, epoch, seq, mail, cancellation, worker_id IS NOT NULL OR orphaned, paused,
coalesce(requests, '{{}}'), {PAUSED}, worker_id IS NULL AND ready_at IS NULL
"""
_HOLDS = f"SELECT {_HOLD} FROM durable.queue q WHERE instance_id = ANY($1::uuid[])"
_HELD_BY = f"SELECT {_HOLD} FROM durable.queue q WHERE worker_id = $1"
_LOCK = f"SELECT {_HOLD} FROM durable.queue q WHERE instance_id = $1 FOR UPDATE"
_SHARE = "SELECT FROM durable.queue WHERE instance_id = $1 FOR SHARE"
_LOCK_IDLE = f"""
{_HOLDS} AND worker_id IS NULL AND NOT orphaned AND requests IS NULL FOR UPDATE OF q SKIP LOCKED
"""
_GIVE_BACK = f"""
WITH locked AS MATERIALIZED ({LOCK_ALL})
UPDATE durable.queue q SET
    worker_id = NULL, ready_at = durable.now(), epoch = nextval('durable.epochs')
FROM unnest($1::uuid[], $2::bigint[]) AS held (id, epoch)
WHERE held.id = ANY(ARRAY(SELECT instance_id FROM locked))
  AND q.instance_id = ANY(ARRAY[held.id]) AND q.epoch = held.epoch
"""
# Any worker may act on a cancel. It hands the instance on if clean-up needs a step type.
_REQUEST_CANCEL = f"""
WITH locked AS MATERIALIZED ({LOCK_ALL})
UPDATE durable.queue q SET
    {ADMIT}, cancellation = coalesce(q.cancellation, $2), paused = false,
    step_type = {FOR_ANY_WORKER}
WHERE instance_id = ANY(ARRAY(SELECT instance_id FROM locked)) RETURNING 1
"""
_ADD_REQUEST = f"""
UPDATE durable.queue q SET {WAKE}, requests = q.requests || $2::text, step_type = {FOR_ANY_WORKER}
WHERE instance_id = $1
"""
_CLEAR_REQUESTS = "UPDATE durable.queue SET requests = NULL WHERE instance_id = $1"
_SET_PAUSED = "UPDATE durable.queue SET paused = $2 WHERE instance_id = $1"
_ADOPT = """
WITH fenced AS (
    UPDATE durable.queue SET owner = $3 WHERE instance_id = $1 AND epoch = $2 RETURNING instance_id
)
UPDATE durable.instances SET owner = $3 WHERE id = (SELECT instance_id FROM fenced)
"""
# One with nothing to compensate runs on, so it needs its slot again. The `on_conflict` that ends
# the slot's text becomes 'queue': it must not be skipped, nor replace another.
_REOPEN = f"""
WITH ended AS MATERIALIZED (
    SELECT id, owner, priority, last_seq,
           CASE WHEN NOT undoable THEN regexp_replace(slot, '[a-z]+$', 'queue') END AS slot
    FROM durable.instances WHERE id = ANY($1::uuid[]) AND status IS NOT NULL ORDER BY id FOR UPDATE
), reopened AS (
    UPDATE durable.instances SET
        status = NULL, node = NULL, failure_code = NULL, ending = NULL, last_seq = NULL,
        ended_at = NULL, undoable = NULL
    WHERE id = ANY(ARRAY(SELECT id FROM ended))
), gated AS (
    INSERT INTO durable.admissions (instance_id, due_at, slot)
    SELECT id, durable.now(), slot FROM ended WHERE slot IS NOT NULL
)
INSERT INTO durable.queue AS q (
    instance_id, owner, priority, seq, epoch, started, cancellation, gated, waiting, ready_at)
SELECT id, owner, priority, last_seq, nextval('durable.epochs'), true, $2, slot IS NOT NULL,
       slot IS NOT NULL, CASE WHEN slot IS NULL THEN durable.now() END
FROM ended RETURNING {_HOLD}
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
    """A `Cancellation`, as stored."""
    taken: bool
    """A worker holds it, or died holding it, so an attempt may be under way."""
    paused: bool
    requests: list[str]
    owner_paused: bool
    asleep: bool


@dataclass(frozen=True, slots=True)
class Cancellation:
    """Why an instance is to be cancelled, and who asked."""

    reason: str | None
    by: str | None = None


async def holds(db: Database, instance_ids: Sequence[str]) -> dict[str, Hold]:
    """Read the fences of those instances that are live."""
    return _by_id(await db.fetch(_HOLDS, instance_ids))


async def held_by(db: Database, worker_id: str) -> dict[str, Hold]:
    """Read what the database says a worker holds."""
    return _by_id(await db.fetch(_HELD_BY, worker_id))


async def give_back(db: Database, held: Sequence[Hold]) -> None:
    """Requeue instances that a worker holds and is not running."""
    await db.fetch(_GIVE_BACK, [hold.id for hold in held], [hold.epoch for hold in held])


async def request_cancel(
    db: Database,
    instance_ids: Sequence[str],
    cancellation: Cancellation,
    conn: "Connection | None" = None,
) -> int:
    """Store a cancel for those instances that are live, wake them, and count them."""
    text = db.seal(payloads.encode(cancellation))
    return len(await db.fetch(_REQUEST_CANCEL, instance_ids, text, conn=conn))


async def add_request(db: Database, instance_id: str, events: str, conn: Connection) -> None:
    """Leave encoded events for the instance's worker to record."""
    await db.fetch(_ADD_REQUEST, instance_id, events, conn=conn)


async def clear_requests(db: Database, instance_id: str, conn: Connection) -> None:
    """Forget the requests of a locked instance."""
    await db.fetch(_CLEAR_REQUESTS, instance_id, conn=conn)


async def set_paused(db: Database, instance_id: str, paused: bool, conn: Connection) -> None:
    """Note what searches should say. It is the history that stops a worker."""
    await db.fetch(_SET_PAUSED, instance_id, paused, conn=conn)


async def adopt(db: Database, instance_id: str, epoch: int, owner: str) -> None:
    """Give a held instance to its subject's owner."""
    await db.fetch(_ADOPT, instance_id, epoch, owner)


async def lock(db: Database, instance_id: str, conn: Connection) -> Hold | None:
    """Lock a live instance until the transaction ends, whoever holds its lease."""
    return _by_id(await db.fetch(_LOCK, instance_id, conn=conn)).get(instance_id)


async def lock_all(db: Database, instance_ids: Sequence[str], conn: Connection) -> None:
    """Lock all the instances that the next statements change, so that those need not wait."""
    await db.fetch(LOCK_ALL, instance_ids, conn=conn)


async def share(db: Database, instance_id: str, conn: Connection) -> None:
    """Keep a live instance from being changed or taken over until the transaction ends."""
    await db.fetch(_SHARE, instance_id, conn=conn)


async def lock_idle(db: Database, instance_ids: Sequence[str], conn: Connection) -> dict[str, Hold]:
    """Lock those that no worker holds and that have no requests, passing over any locked."""
    return _by_id(await db.fetch(_LOCK_IDLE, instance_ids, conn=conn))


async def reopen(
    db: Database,
    instance_ids: Sequence[str],
    conn: Connection,
    cancellation: Cancellation | None = None,
) -> dict[str, Hold]:
    """Make those instances live again that have ended. Their histories have yet to say so."""
    text = cancellation and db.seal(payloads.encode(cancellation))
    return _by_id(await db.fetch(_REOPEN, instance_ids, text, conn=conn))


async def now(db: Database, conn: "Connection | None" = None) -> datetime:
    """Read the database's clock."""
    instant: datetime = (await db.fetch(_NOW, conn=conn))[0][0]
    return instant


def _by_id(rows: list[Row]) -> dict[str, Hold]:
    return {row[0]: Hold(*row) for row in rows}
