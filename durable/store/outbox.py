"""Messages that are written with a commit, and carried out after it at least once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from durable import payloads
from durable.payloads import Json
from durable.store.database import Connection, Database

RENEW_SECONDS = 20
"""How often a worker subscribes again, which is well within the minute that protects a topic."""

_POST = """
INSERT INTO durable.outbox (instance_id, topic, payload) VALUES ($1, $2, $3) RETURNING id::text
"""
_ANNOUNCE = """
INSERT INTO durable.outbox (instance_id, topic, payload)
SELECT $1, topic, $3 FROM durable.subscriptions WHERE topic = $2
"""
_SUBSCRIBE = """
INSERT INTO durable.subscriptions SELECT unnest($1::text[])
ON CONFLICT (topic) DO UPDATE SET renewed_at = excluded.renewed_at
"""
_UNSUBSCRIBE = """
DELETE FROM durable.subscriptions WHERE topic = $1 AND renewed_at < durable.now() - interval '1 min'
"""
_SUBSCRIBED = "SELECT FROM durable.subscriptions WHERE topic = $1"
# A worker that comes back meanwhile gets what is left.
_DROP = f"""
DELETE FROM durable.outbox WHERE id = ANY(ARRAY(
    SELECT id FROM durable.outbox WHERE topic = $1 AND NOT EXISTS ({_SUBSCRIBED}) LIMIT 2000))
RETURNING 1
"""
_TAKE = """
WITH chosen AS MATERIALIZED (
    SELECT o.id FROM unnest($1::text[], $4::integer[]) AS t (topic, room) CROSS JOIN LATERAL (
        SELECT id, due_at FROM durable.outbox WHERE topic = t.topic AND due_at <= durable.now()
        ORDER BY due_at LIMIT t.room FOR UPDATE SKIP LOCKED
    ) o
    ORDER BY o.due_at LIMIT $2
), taken AS (
    UPDATE durable.outbox SET due_at = durable.now() + $3, attempts = attempts + 1
    WHERE id = ANY(ARRAY(SELECT id FROM chosen)) RETURNING *
)
SELECT t.id::text, t.topic, t.attempts, t.created_at, t.instance_id::text, i.definition, i.owner,
       i.subject, t.payload, i.trace
FROM taken t
CROSS JOIN LATERAL (SELECT * FROM durable.instances WHERE id = t.instance_id OFFSET 0) i
ORDER BY t.created_at
"""
_POSTPONE = """
UPDATE durable.outbox SET due_at = durable.now() + $2, last_error = coalesce($3, last_error)
WHERE id = ANY($1::uuid[])
"""
_DELETE = "DELETE FROM durable.outbox WHERE id = ANY($1::uuid[])"


@dataclass(frozen=True, slots=True)
class Notice:
    """A message to write. `payload` is encoded."""

    topic: str
    payload: str


@dataclass(frozen=True, slots=True)
class Message:
    """A message that a courier has taken, with what is known of its instance."""

    id: str
    topic: str
    attempts: int
    created_at: datetime
    instance_id: str
    definition: str
    owner: str
    subject: str | None
    payload: str
    trace: str | None


def lifecycle_notice(event: str, node: str | None, data: Json) -> Notice:
    """Return the message for the listeners of a lifecycle event."""
    return Notice(event, payloads.encode({"node": node, "data": data}))


async def post(db: Database, instance_id: str, notice: Notice, conn: Connection) -> str:
    """Write a message in a transaction, and return its id."""
    (row,) = await db.fetch(_POST, instance_id, notice.topic, db.seal(notice.payload), conn=conn)
    return str(row[0])


async def announce(db: Database, instance_id: str, notice: Notice, conn: Connection) -> None:
    """Write a lifecycle event in a transaction, if its topic is subscribed to."""
    await db.fetch(_ANNOUNCE, instance_id, notice.topic, db.seal(notice.payload), conn=conn)


async def subscribe(db: Database, topics: Sequence[str]) -> None:
    """Let processes with no app, such as one that terminates an instance, know of listeners."""
    await db.fetch(_SUBSCRIBE, sorted(topics))  # The lock order.


async def unsubscribe(db: Database, topic: str) -> int | None:
    """Forget a topic, and count the messages that go with it. None if a worker still carries it."""
    await db.fetch(_UNSUBSCRIBE, topic)
    if await db.fetch(_SUBSCRIBED, topic):
        return None
    dropped = 0
    while rows := await db.fetch(_DROP, topic):
        dropped += len(rows)
    return dropped


async def take(db: Database, room: Mapping[str, int], most: int, seconds: float) -> list[Message]:
    """Take due messages, up to each topic's `room`. No one else is given them for `seconds`."""
    rows = await db.fetch(_TAKE, list(room), most, timedelta(seconds=seconds), list(room.values()))
    return [replace(Message(*row), payload=db.unseal(row["payload"])) for row in rows]


async def postpone(db: Database, ids: Sequence[str], seconds: float, error: str | None) -> None:
    """Make messages due again in `seconds`."""
    await db.fetch(_POSTPONE, ids, timedelta(seconds=seconds), error)


async def delete(db: Database, ids: Sequence[str]) -> None:
    """Forget messages that have been carried."""
    await db.fetch(_DELETE, ids)
