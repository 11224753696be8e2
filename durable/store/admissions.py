"""The gate before an instance's first step: a delayed start, or a slot of `settings.concurrency`.

One transaction at a time admits, so slots are handed out in the order that they were asked for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from durable.machine.slots import Slot
from durable.store import locks
from durable.store.database import Connection, Database
from durable.store.queue import ADMIT, LOCK_ALL

_NEXT_IN = "SELECT extract(epoch FROM min(due_at) - durable.now())::float8 FROM durable.admissions"
_TAKE = """
WITH taken AS (
    DELETE FROM durable.admissions WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM durable.admissions WHERE due_at <= durable.now()
        ORDER BY due_at, id LIMIT $1))
    RETURNING *
)
SELECT instance_id::text, leaving, slot,
       (SELECT gated FROM durable.queue WHERE instance_id = t.instance_id) IS TRUE
FROM taken t ORDER BY due_at, id
"""
_LEAVE = "DELETE FROM durable.slots WHERE instance_id = ANY($1::uuid[])"
_ENTER = """
INSERT INTO durable.slots (instance_id, key, slot)
SELECT * FROM unnest($1::uuid[], $2::text[], $3::text[]) ON CONFLICT DO NOTHING
"""
_FIRST = """
SELECT s.instance_id::text, s.slot, s.granted
FROM unnest($1::text[], $2::bigint[]) AS k (key, most) CROSS JOIN LATERAL (
    SELECT * FROM durable.slots WHERE key = k.key ORDER BY ticket LIMIT k.most
) s
ORDER BY s.ticket
"""
_ADMIT = f"""
WITH locked AS MATERIALIZED ({LOCK_ALL}), granted AS (
    UPDATE durable.slots SET granted = true WHERE instance_id = ANY($1::uuid[])
)
UPDATE durable.queue q SET {ADMIT} WHERE instance_id = ANY(ARRAY(SELECT instance_id FROM locked))
"""


@dataclass(frozen=True, slots=True)
class Admission:
    """An instance that is due at its gate, or has ended and left its slot."""

    instance_id: str
    leaving: bool
    slot: Slot | None
    gated: bool
    """False if a cancel has taken it past the gate."""


async def next_in(db: Database) -> float | None:
    """Return the seconds until the next admission is due, which may be negative."""
    seconds: float | None = (await db.fetch(_NEXT_IN))[0][0]
    return seconds


async def take(db: Database, most: int, conn: Connection) -> list[Admission]:
    """Take the admissions that are due, in order. There are none while another is admitting."""
    if not await locks.take_if_free(db, "admissions", conn=conn):
        return []
    rows = await db.fetch(_TAKE, most, conn=conn)
    return [Admission(id, out, slot and Slot.parse(slot), gated) for id, out, slot, gated in rows]


async def leave(db: Database, instance_ids: Sequence[str], conn: Connection) -> None:
    """Take instances out of their keys' lines."""
    await db.fetch(_LEAVE, instance_ids, conn=conn)


async def enter(db: Database, slots: Mapping[str, Slot], conn: Connection) -> None:
    """Put instances at the end of their keys' lines."""
    keys, texts = [slot.key for slot in slots.values()], [slot.text for slot in slots.values()]
    await db.fetch(_ENTER, list(slots), keys, texts, conn=conn)


async def first_in_line(
    db: Database, most_by_key: Mapping[str, int], conn: Connection
) -> list[tuple[str, Slot, bool]]:
    """List the first instances under each key, in order, and whether each holds its slot."""
    rows = await db.fetch(_FIRST, list(most_by_key), list(most_by_key.values()), conn=conn)
    return [(id, Slot.parse(slot), granted) for id, slot, granted in rows]


async def admit(db: Database, instance_ids: Sequence[str], conn: Connection) -> None:
    """Let instances run."""
    await db.fetch(_ADMIT, instance_ids, conn=conn)
