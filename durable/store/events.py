"""Stored events: sending them, waking those who wait for them, and looking for them.

The sender and the waiter each commit first and then look for the other, so at least one of them
finds it. The sender's duty to look is a row in `deliveries`. The waiter's is its lease, which it
keeps until it has looked.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from durable.machine.records import Listener, Subject
from durable.store.database import Connection, Database
from durable.store.queue import WAKE
from durable.store.waits import TOUCH, Sweep, address_of

_ONCE_PER_KEY = """
ON CONFLICT (idempotency_key, name, key_owner, coalesce(instance_id::text, ''))
    WHERE idempotency_key IS NOT NULL DO NOTHING
"""
# The duty to start definitions is a row in `pending_starts`. It is also written for an event about
# one of the subjects $10, whose owners the sender could not find, and a worker therefore must.
# The subqueries hide the lengths of the arrays, or PostgreSQL would plan each call afresh.
_EMIT = f"""
WITH sent AS (
    INSERT INTO durable.events (
        sent_at, trace, key_owner, owner, name, address, subject, idempotency_key, sent_by, payload)
    SELECT durable.now(), $1::text, $9::text, e.owner, e.name, 'c:' || e.correlation, e.subject,
           e.key, e.sent_by, e.payload
    FROM unnest(
        (SELECT $2::text[]), (SELECT $3::text[]), (SELECT $4::text[]), (SELECT $5::text[]),
        (SELECT $6::text[]), (SELECT $7::text[]), (SELECT $8::text[])
    ) AS e (owner, name, correlation, subject, key, sent_by, payload)
    {_ONCE_PER_KEY} RETURNING id, sent_at, owner, name, subject
), duty AS (
    INSERT INTO durable.deliveries SELECT id FROM sent
), triggering AS (
    INSERT INTO durable.pending_starts (event_id, happened_at, due_at)
    SELECT id, sent_at, sent_at FROM sent s
    WHERE subject IN (SELECT unnest((SELECT $10::text[])))
       OR EXISTS (SELECT FROM durable.event_triggers WHERE event = s.name AND owner = '' OFFSET 0)
       OR s.owner <> '' AND EXISTS (
           SELECT FROM durable.event_triggers WHERE event = s.name AND owner = s.owner OFFSET 0)
    RETURNING 1
)
SELECT (SELECT count(*) FROM sent), (SELECT count(*) FROM triggering)
"""
_SIGNAL = f"""
WITH target AS (
    SELECT id, status FROM durable.instances WHERE id = $1::text::uuid
), sent AS (
    INSERT INTO durable.events (
        sent_at, instance_id, owner, name, address, idempotency_key, trace, payload, sent_by)
    SELECT durable.now(), id, '', $2::text, 'i:' || id, $3::text, $4::text, $5::text, $6::text
    FROM target WHERE status IS NULL
    {_ONCE_PER_KEY} RETURNING id
), duty AS (
    INSERT INTO durable.deliveries SELECT id FROM sent
)
SELECT t.status, t.status IS NULL OR EXISTS (
    SELECT FROM durable.events
    WHERE idempotency_key = $3::text AND name = $2::text AND key_owner = '' AND instance_id = t.id
) FROM target t
"""

# A subject is an address that no two owners share, so the application's events about one reach
# whoever waits on it. An event stays due for delivery if any of its waiters was locked. Waking
# the rest again is harmless.
_DELIVER = f"""
WITH taken AS MATERIALIZED (
    SELECT event_id FROM durable.deliveries WHERE event_id >= $3
    ORDER BY event_id LIMIT $1 FOR UPDATE SKIP LOCKED
), waiters AS MATERIALIZED (
    SELECT w.instance_id, array_agg(e.id) AS event_ids
    FROM taken t
    CROSS JOIN LATERAL (SELECT * FROM durable.events WHERE id = t.event_id OFFSET 0) e
    CROSS JOIN LATERAL (
        SELECT instance_id FROM durable.waits WHERE instance_id = e.instance_id AND event = e.name
        UNION ALL
        SELECT found.instance_id
        FROM (VALUES (''), (e.address)) AS a (address), LATERAL (
            SELECT instance_id FROM durable.waits
            WHERE address = a.address AND event = e.name AND owner = e.owner OFFSET 0
        ) found
        WHERE e.instance_id IS NULL
        UNION ALL
        SELECT instance_id FROM durable.waits
        WHERE address = 'i:' || e.instance_id AND event = e.name
        UNION ALL
        SELECT instance_id FROM durable.waits
        WHERE address = 's:' || e.subject AND event = e.name AND e.owner IN (owner, '')
    ) w
    GROUP BY w.instance_id
), tried AS MATERIALIZED (
    SELECT w.*, q.locked FROM waiters w LEFT JOIN LATERAL (
        SELECT true AS locked FROM durable.queue
        WHERE instance_id = w.instance_id FOR UPDATE SKIP LOCKED
    ) q ON true
), woken AS (
    UPDATE durable.queue q SET {WAKE}
    WHERE instance_id = ANY(ARRAY(SELECT instance_id FROM tried WHERE locked))
), delivered AS (
    DELETE FROM durable.deliveries WHERE event_id = ANY(ARRAY(
        SELECT event_id FROM taken
        EXCEPT SELECT unnest(event_ids) FROM tried WHERE locked IS NULL))
    RETURNING event_id
), spent AS (
    -- Touches, and signals that committed only after their instance was deleted.
    DELETE FROM durable.events e
    WHERE id = ANY(ARRAY(SELECT event_id FROM delivered)) AND (name || '' = $2 OR (
        instance_id IS NOT NULL
        AND NOT EXISTS (SELECT FROM durable.instances WHERE id = e.instance_id OFFSET 0)))
)
SELECT (SELECT count(*) FROM taken), count(locked), count(*) - count(locked) FROM tried
"""
# The duty to deliver is replaced, since a sweep that saw the event unowned may be about to do it.
_GIVE_OWNERS = """
WITH owned AS (
    UPDATE durable.events e SET owner = o.owner
    FROM unnest($1::bigint[], $2::text[]) AS o (id, owner) WHERE e.id = ANY(ARRAY[o.id])
)
DELETE FROM durable.deliveries WHERE event_id = ANY($1::bigint[])
"""
_REDELIVER = "INSERT INTO durable.deliveries SELECT unnest($1::bigint[])"


def _oldest(address: str) -> str:
    return f"""(
        SELECT id, sent_at, payload, sent_by, trace FROM durable.events e
        WHERE {address} AND name = l.event AND NOT spent
          AND (sent_at, id) > (l.after_at, l.after_id)
          AND NOT EXISTS (
              SELECT FROM durable.consumptions
              WHERE instance_id = ANY(l.lineage::uuid[]) AND event_id = e.id OFFSET 0)
        ORDER BY sent_at, id LIMIT l.most
    )"""


# An event with no address is heard only by a wait that was open when it was sent.
_UNADDRESSED_WAIT = """
l.address = '' AND e.instance_id IS NULL AND e.owner = l.owner
AND (coalesce(e.address, e.subject) IS NOT NULL OR sent_at >= l.opened_at)
"""
_SUBJECT_WAIT = """
l.address LIKE 's:%' AND e.subject = substr(l.address, 3) AND e.owner IN (l.owner, '')
"""
_LOOK = f"""
SELECT durable.now(), l.position, found.*
FROM unnest(
    $1::text[], $2::text[], $3::text[], $4::text[], $5::timestamptz[], $6::timestamptz[],
    $7::bigint[], $8::integer[]
) WITH ORDINALITY AS l (
    lineage, owner, event, address, opened_at, after_at, after_id, most, position)
LEFT JOIN LATERAL (
    SELECT signal.* FROM unnest(l.lineage::text[]) AS heard (id),
        LATERAL {_oldest("e.address = 'i:' || heard.id AND e.owner = ''")} signal
    UNION ALL {_oldest("l.address LIKE 'c:%' AND e.address = l.address AND e.owner = l.owner")}
    UNION ALL {_oldest(_SUBJECT_WAIT)}
    UNION ALL {_oldest(_UNADDRESSED_WAIT)}
    ORDER BY sent_at, id LIMIT l.most
) found ON true
ORDER BY l.position, found.sent_at, found.id
"""


@dataclass(frozen=True, slots=True)
class Outgoing:
    """An event to store. `payload` is encoded."""

    name: str
    payload: str
    correlation: str | None = None
    idempotency_key: str | None = None
    subject: Subject | None = None
    by: str | None = None
    owner: str = ""
    owner_unknown: bool = False
    """Whether its subject may have an owner that the sender could not load."""


@dataclass(frozen=True, slots=True)
class Sent:
    """How many events were not repeats, and how many of those have a pending start."""

    new: int
    triggering: int


@dataclass(frozen=True, slots=True)
class Look:
    """A request for a listener's oldest unconsumed events after a time and an id."""

    lineage: Sequence[str]
    """The instance, and those whose signals it hears. What any of them has consumed is gone."""
    owner: str
    listener: Listener
    opened_at: datetime
    after: tuple[datetime, int]
    most: int


@dataclass(frozen=True, slots=True)
class Candidate:
    """An event that a look found. `payload` is encoded."""

    id: int
    sent_at: datetime
    payload: str
    by: str | None
    trace: str | None


async def emit(
    db: Database,
    events: Sequence[Outgoing],
    trace: str | None,
    conn: "Connection | None",
    key_owner: str = "",
) -> Sent:
    """Store events. Their keys are `key_owner`'s, even where a subject gives another owner."""
    (row,) = await db.fetch(
        _EMIT,
        trace,
        [event.owner for event in events],
        [event.name for event in events],
        [event.correlation for event in events],
        [event.subject and event.subject.key for event in events],
        [event.idempotency_key for event in events],
        [event.by for event in events],
        db.sealer.seal_all([event.payload for event in events]),
        key_owner,
        [event.subject.key for event in events if event.subject and event.owner_unknown],
        conn=conn,
    )
    return Sent(int(row[0]), int(row[1]))


async def give_owners(db: Database, conn: Connection, owners: Mapping[int, str]) -> None:
    """Give events, by id, their subjects' owners, and deliver them again to those owners' waits."""
    if owners:
        await db.fetch(_GIVE_OWNERS, list(owners), list(owners.values()), conn=conn)
        await db.fetch(_REDELIVER, list(owners), conn=conn)


async def touch(db: Database, owner: str, subject: Subject, conn: "Connection | None") -> None:
    """Have a subject's condition waits check again. With no owner, all of them do."""
    await emit(db, [Outgoing(TOUCH, "null", subject=subject, owner=owner)], None, conn)


async def signal(
    db: Database, instance_id: str, event: Outgoing, trace: str | None, conn: "Connection | None"
) -> tuple[str | None, bool] | None:
    """Store an event for one live instance.

    Returns how the instance ended, if it has, and whether it has the event, now or from before.
    None if there is no such instance.
    """
    rows = await db.fetch(
        _SIGNAL,
        instance_id,
        event.name,
        event.idempotency_key,
        trace,
        db.seal(event.payload),
        event.by,
        conn=conn,
    )
    return (rows[0][0], rows[0][1]) if rows else None


async def deliver(db: Database, most: int, first_id: int = 0) -> Sweep:
    """Wake the instances that wait for up to `most` undelivered events."""
    (row,) = await db.fetch(_DELIVER, most, TOUCH, first_id)
    return Sweep(*row)


async def look(db: Database, looks: Sequence[Look]) -> tuple[datetime, list[list[Candidate]]]:
    """Answer each look, and return a time up to which the answers are complete."""
    rows = await db.fetch(
        _LOOK,
        ["{" + ",".join(look.lineage) + "}" for look in looks],
        [look.owner for look in looks],
        [look.listener.event for look in looks],
        [address_of(look.listener) for look in looks],
        [look.opened_at for look in looks],
        [look.after[0] for look in looks],
        [look.after[1] for look in looks],
        [look.most for look in looks],
    )
    found: list[list[Candidate]] = [[] for _ in looks]
    for _, position, event_id, sent_at, payload, by, trace in rows:
        if event_id is not None:
            found[position - 1].append(Candidate(event_id, sent_at, db.unseal(payload), by, trace))
    return rows[0][0], found
