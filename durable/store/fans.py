"""Fans: opening them, telling them things, and carrying out what `machine.fans` decides.

Only the fan service, and the retry of a child, lock a fan. Everyone else inserts a word for it, so
that a child's commit waits for nobody.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from durable import payloads
from durable.machine.events import SEMANTICS
from durable.machine.fans import Fan, Word
from durable.machine.records import Ending
from durable.store.database import Connection, Database
from durable.store.decoding import decode
from durable.store.instances import decode_ending
from durable.store.markers import Fence
from durable.store.starts import CREATED, enqueue, new_instance_id
from durable.store.trees import UNCOMPENSATED

SETTLED = "durable.children"
"""The signal that a parent gets when a fan of its has settled."""

_OPEN = """
WITH fan AS (
    INSERT INTO durable.fans (instance_id, scope, host, trace, progress)
    VALUES ($1, $2, $3, $4, $5) RETURNING id
), told AS (
    INSERT INTO durable.fan_words (instance_id, fan_id, word) SELECT $1, id, 'open' FROM fan
)
SELECT id FROM fan
"""
_ADD_ITEMS = """
INSERT INTO durable.fan_items (
    instance_id, fan_id, position, version_id, child_owner, definition, subject, origin, input,
    trigger, slot)
SELECT $1, $2, $3 + item.number - 1, $4, $5, $6, $7, $8, item.input, item.trigger, item.slot
FROM unnest($9::text[], $10::text[], $11::text[]) WITH ORDINALITY
    AS item (input, trigger, slot, number)
"""
_FIND = """
SELECT f.id, f.progress,
       EXISTS (SELECT FROM durable.fan_words WHERE instance_id = $1 AND fan_id = f.id)
FROM durable.fans f WHERE instance_id = $1 AND scope = $2
"""
_TELL = """
WITH fence AS MATERIALIZED (
    SELECT instance_id FROM durable.queue
    WHERE instance_id = $1 AND epoch = $2 AND seq = $3 FOR SHARE
)
INSERT INTO durable.fan_words (instance_id, fan_id, word) SELECT instance_id, $4, $5 FROM fence
RETURNING 1
"""
_ABANDON_LATEST = """
INSERT INTO durable.fan_words (instance_id, fan_id, word)
SELECT $1, max(id), 'abandon' FROM durable.fans WHERE instance_id = $1 HAVING count(*) > 0
"""
# A fan's host is the inline run that moves it on. If it has none, or that has gone, any worker may.
_MINE = """
CASE WHEN $1::uuid IS NULL THEN NOT EXISTS (SELECT FROM durable.workers WHERE id = f.host OFFSET 0)
     ELSE f.host = $1 END
"""
_TOLD = f"""
SELECT DISTINCT fan_id FROM (
    SELECT w.fan_id FROM durable.fan_words w CROSS JOIN LATERAL (
        SELECT FROM durable.fans f WHERE id = w.fan_id AND {_MINE} OFFSET 0
    ) mine
    ORDER BY w.instance_id LIMIT $2
) first
"""
_LOCKED = "SELECT id, instance_id::text, progress FROM durable.fans"
_TAKE = f"{_LOCKED} WHERE id = ANY($1::bigint[]) FOR UPDATE SKIP LOCKED"
_LOCK_FOR_CHILD = f"""
{_LOCKED} WHERE id = (SELECT fan_id FROM durable.instances WHERE id = $1) FOR UPDATE
"""
_IS_LOST = """
SELECT FROM durable.instances i WHERE id = $1 AND fan_id IS NOT NULL
  AND NOT EXISTS (SELECT FROM durable.fans WHERE id = i.fan_id OFFSET 0)
"""
_TAKE_WORDS = """
WITH taken AS (
    DELETE FROM durable.fan_words
    WHERE instance_id = ANY($1::uuid[]) AND fan_id = ANY($2::bigint[]) RETURNING *
)
SELECT fan_id, word, position, result_bytes FROM taken ORDER BY id
"""
_WITHDRAW_WORD = """
DELETE FROM durable.fan_words WHERE instance_id = $1 AND fan_id = $2
  AND position = (SELECT position FROM durable.instances WHERE id = $3) RETURNING 1
"""
_START_ITEMS = f"""
WITH items AS MATERIALIZED (
    SELECT s.id, t.*
    FROM unnest($1::uuid[], $2::bigint[], $3::integer[], $4::uuid[]) AS s (parent, fan, place, id)
    CROSS JOIN LATERAL (
        SELECT ctid AS tid, * FROM durable.fan_items
        WHERE instance_id = s.parent AND fan_id = s.fan AND position = s.place OFFSET 0
    ) t
), spent AS (
    DELETE FROM durable.fan_items WHERE ctid = ANY(ARRAY(SELECT tid FROM items))
), created AS (
    INSERT INTO durable.instances (
        id, version_id, created_at, priority, semantics, owner, key_owner, definition, started_by,
        parent_id, root_id, depth, fan_id, position, trace, slot, origin, subject, input,
        trigger)
    SELECT t.id, t.version_id, durable.now(), p.priority, {SEMANTICS}, t.child_owner, p.owner,
           t.definition, p.started_by, p.id, coalesce(p.root_id, p.id), p.depth + 1, t.fan_id,
           t.position, (SELECT trace FROM durable.fans WHERE id = t.fan_id), t.slot, t.origin,
           t.subject, t.input, t.trigger
    FROM items t
    CROSS JOIN LATERAL (SELECT * FROM durable.instances WHERE id = t.instance_id OFFSET 0) p
    ORDER BY t.id
    {CREATED}
), {enqueue("$5::uuid")}
"""
_CHILDREN = "SELECT id::text, position FROM durable.instances WHERE fan_id = $1"
_LIVE = f"{_CHILDREN} AND status IS NULL"
_UNFINISHED = f"{_CHILDREN} AND status <> 'completed'"
_UNDOABLE = f"""
{_CHILDREN} AND undoable AND position < $2 AND position IS DISTINCT FROM $3
ORDER BY position DESC LIMIT $4
"""
_UNCOMPENSATED = f"""
SELECT id::text FROM durable.instances i WHERE fan_id = $1 AND ({UNCOMPENSATED}) IS TRUE
ORDER BY position LIMIT 1
"""
_SAVE = """
WITH saved AS (
    UPDATE durable.fans f SET progress = s.progress
    FROM unnest($1::bigint[], $2::text[]) AS s (id, progress) WHERE f.id = ANY(ARRAY[s.id])
), sent AS (
    INSERT INTO durable.events (sent_at, instance_id, owner, name, address, payload)
    SELECT durable.now(), parent, '', $4, 'i:' || parent, 'null' FROM unnest($3::uuid[]) AS parent
    RETURNING id
)
INSERT INTO durable.deliveries SELECT id FROM sent
"""
_ENDINGS = """
SELECT position, id::text, ending FROM durable.instances
WHERE fan_id = $1 AND position BETWEEN $2 AND $3 AND ($4 OR status <> 'completed')
ORDER BY position
"""
_PASS_UP_CONSUMPTIONS = """
INSERT INTO durable.consumptions (instance_id, event_id)
SELECT DISTINCT $1::uuid, c.event_id FROM durable.instances i CROSS JOIN LATERAL (
    SELECT event_id FROM durable.consumptions WHERE instance_id = i.id OFFSET 0
) c
WHERE i.fan_id = $2 ON CONFLICT DO NOTHING
"""
_SET_HOST = "UPDATE durable.fans SET host = $2 WHERE id = $1 AND host IS DISTINCT FROM $2"
_REHOST = """
WITH busy AS (
    UPDATE durable.fans f SET host = $2
    WHERE instance_id = $1 AND (progress::json ->> 'stage' <> 'settled' OR EXISTS (
        SELECT FROM durable.fan_words WHERE instance_id = $1 AND fan_id = f.id OFFSET 0))
    RETURNING id
)
SELECT id::text FROM durable.instances
WHERE fan_id = ANY(ARRAY(SELECT id FROM busy)) AND status IS NULL
"""


@dataclass(frozen=True, slots=True)
class StoredFan:
    """A fan, and the instance that waits for it."""

    id: int
    parent_id: str
    fan: Fan
    unheard: bool = False
    """It has been told something that it has yet to act on."""


@dataclass(frozen=True, slots=True)
class Items:
    """Children of one version, to start later. The lists run in step, and all text is encoded."""

    version_id: int
    owner: str
    definition: str
    subject: str | None
    origin: str | None
    inputs: list[str]
    triggers: list[str]
    slots: list[str | None]


async def open_fan(
    db: Database,
    parent_id: str,
    scope: str,
    fan: Fan,
    groups: Sequence[Items],
    *,
    host: str | None,
    trace: str | None,
    conn: Connection,
) -> None:
    """Store a fan with all its children's inputs."""
    progress = payloads.encode(fan)
    ((fan_id,),) = await db.fetch(_OPEN, parent_id, scope, host, trace, progress, conn=conn)
    first = 0
    for items in groups:
        shared = items.version_id, items.owner, items.definition, items.subject, items.origin
        each = db.sealer.seal_all(items.inputs), db.sealer.seal_all(items.triggers), items.slots
        await db.fetch(_ADD_ITEMS, parent_id, fan_id, first, *shared, *each, conn=conn)
        first += len(items.inputs)


async def find(db: Database, parent_id: str, scope: str) -> StoredFan | None:
    """Read the fan that a visit opened."""
    for id, progress, unheard in await db.fetch(_FIND, parent_id, scope):
        return StoredFan(id, parent_id, decode(Fan, progress), unheard)
    return None


async def tell(db: Database, fence: Fence, fan_id: int, word: Word) -> None:
    """Give a fan its parent's word, if the parent's attempt still holds."""
    if not await db.fetch(_TELL, fence.instance_id, fence.epoch, fence.seq, fan_id, word):
        raise fence.lost()


async def abandon_latest(db: Database, parent_id: str, conn: Connection) -> None:
    """Have the children that an instance waits for cancelled."""
    await db.fetch(_ABANDON_LATEST, parent_id, conn=conn)


async def told(db: Database, host: str | None, most_words: int) -> list[int]:
    """List fans with something to act on: an inline engine's own, or with no `host` the rest."""
    return [row[0] for row in await db.fetch(_TOLD, host, most_words)]


async def take(db: Database, fan_ids: Sequence[int], conn: Connection) -> list[StoredFan]:
    """Lock those fans that nobody else has."""
    rows = await db.fetch(_TAKE, fan_ids, conn=conn)
    return [StoredFan(id, parent, decode(Fan, progress)) for id, parent, progress in rows]


async def lock_for_child(db: Database, child_id: str, conn: Connection) -> StoredFan | None:
    """Lock the fan that an instance belongs to, if any."""
    for id, parent, progress in await db.fetch(_LOCK_FOR_CHILD, child_id, conn=conn):
        return StoredFan(id, parent, decode(Fan, progress))
    return None


async def is_lost(db: Database, child_id: str, conn: Connection) -> bool:
    """Say whether an instance was waited for by a parent that has since been deleted."""
    return bool(await db.fetch(_IS_LOST, child_id, conn=conn))


async def take_words(
    db: Database, fans: Sequence[StoredFan], conn: Connection
) -> list[tuple[int, Word, int | None, int]]:
    """Return what locked fans were told, in order: fan, word, position and result's bytes."""
    parents, ids = [f.parent_id for f in fans], [f.id for f in fans]
    rows = await db.fetch(_TAKE_WORDS, parents, ids, conn=conn)
    return [(fan_id, Word(word), position, size) for fan_id, word, position, size in rows]


async def withdraw_word(db: Database, stored: StoredFan, child_id: str, conn: Connection) -> bool:
    """Take back a child's word that it has ended. False if the locked fan has heard it."""
    return bool(await db.fetch(_WITHDRAW_WORD, stored.parent_id, stored.id, child_id, conn=conn))


async def start_items(
    db: Database, items: Sequence[tuple[StoredFan, int]], host: str | None, conn: Connection
) -> list[str]:
    """Turn the items at these positions into instances, and return their ids."""
    rows = await db.fetch(
        _START_ITEMS,
        [stored.parent_id for stored, _ in items],
        [stored.id for stored, _ in items],
        [position for _, position in items],
        [new_instance_id() for _ in items],
        host,
        conn=conn,
    )
    return [row[0] for row in rows]


async def live_children(db: Database, fan_id: int, conn: Connection) -> list[str]:
    """List the children that have not ended."""
    return [row[0] for row in await db.fetch(_LIVE, fan_id, conn=conn)]


async def unfinished_children(db: Database, fan_id: int, conn: Connection) -> list[str]:
    """List the children that failed or were cancelled."""
    return [row[0] for row in await db.fetch(_UNFINISHED, fan_id, conn=conn)]


async def undoable_children(
    db: Database,
    fan_id: int,
    below: int,
    spared: int | None,
    most: int,
    conn: "Connection | None" = None,
) -> list[tuple[str, int]]:
    """List ended children with something left to compensate, and their positions, last first."""
    rows = await db.fetch(_UNDOABLE, fan_id, below, spared, most, conn=conn)
    return [(id, position) for id, position in rows]


async def uncompensated_child(db: Database, fan_id: int) -> str | None:
    """Return a child that stopped in a compensation, if one did."""
    return next((id for (id,) in await db.fetch(_UNCOMPENSATED, fan_id)), None)


async def save(
    db: Database, fans: Sequence[StoredFan], woken: Sequence[str], conn: Connection
) -> None:
    """Store the progress of locked fans, and signal the parents in `woken`."""
    ids, progress = [f.id for f in fans], [payloads.encode(f.fan) for f in fans]
    await db.fetch(_SAVE, ids, progress, woken, SETTLED, conn=conn)


async def endings(
    db: Database, fan_id: int, positions: range, *, completed: bool = True
) -> list[tuple[int, str, Ending]]:
    """Return the position, id and ending of ended children; of the `completed` too, or not."""
    rows = await db.fetch(_ENDINGS, fan_id, positions.start, positions.stop - 1, completed)
    return [(position, id, decode_ending(db, ending)) for position, id, ending in rows if ending]


async def pass_up_consumptions(db: Database, stored: StoredFan) -> None:
    """Count what a fan's children consumed as consumed by their parent."""
    await db.fetch(_PASS_UP_CONSUMPTIONS, stored.parent_id, stored.id)


async def set_host(db: Database, fan_id: int, host: str) -> None:
    """Give a fan to an inline engine."""
    await db.fetch(_SET_HOST, fan_id, host)


async def rehost(db: Database, parent_id: str, host: str) -> list[str]:
    """Give an instance's busy fans to an inline engine, and list their live children."""
    return [row[0] for row in await db.fetch(_REHOST, parent_id, host)]
