"""Reading an instance back: its row, its snapshot and its events."""

from dataclasses import dataclass, replace
from datetime import datetime

from durable import payloads
from durable.machine.events import Event, Started, decode_events
from durable.machine.records import Ending, Origin, Subject
from durable.machine.state import State, decode_state
from durable.store.database import Connection, Database, Row
from durable.store.decoding import decode
from durable.store.instances import decode_ending

COLUMNS = """
i.id::text AS id, i.version_id, i.owner, i.subject, i.started_by, i.trace, i.created_at,
i.parent_id::text, i.fan_id, i.slot IS NOT NULL AS has_slot, i.origin, i.semantics, i.trigger,
CASE WHEN s.seq IS NULL THEN i.input END AS input,
s.seq AS snapshot_seq, s.state AS snapshot,
ARRAY(
    SELECT h.events FROM durable.history h
    WHERE h.instance_id = i.id AND h.seq >= coalesce(s.seq, 0) ORDER BY h.seq
) AS tail
"""
"""What `read_stored` needs, given an instance `i` and its snapshot `s`."""

_LOAD = f"""
SELECT {COLUMNS} FROM durable.instances i
LEFT JOIN durable.snapshots s ON s.instance_id = i.id AND $2
WHERE i.id = $1
"""
WHOLE = "durable.instances i LEFT JOIN durable.snapshots s ON false"
"""The source of `COLUMNS` for a history from its first event."""

_LOAD_RECORD = f"""
SELECT {COLUMNS}, i.ending, kept.seq AS kept_seq, kept.state AS kept, (
    SELECT worker_id IS NOT NULL OR orphaned FROM durable.queue WHERE instance_id = i.id) AS taken
FROM {WHOLE} LEFT JOIN durable.snapshots kept ON kept.instance_id = i.id WHERE i.id = $1
"""
# `octet_length` reads only a long value's header.
_BYTES = "SELECT coalesce(sum(octet_length(events)), 0) FROM durable.history WHERE instance_id = $1"
# Short enough that a hundred fit in memory, and replay within a moment.
_LOAD_SHORT = f"""
SELECT {COLUMNS} FROM {WHOLE} WHERE i.id = ANY($1::uuid[]) AND 65536 >= (
    SELECT octet_length(i.input) + octet_length(i.trigger) + coalesce(sum(octet_length(events)), 0)
    FROM durable.history WHERE instance_id = i.id)
"""
_LATEST = """
SELECT events FROM (
    SELECT *, sum(octet_length(events)) OVER (ORDER BY seq DESC) - octet_length(events) AS after
    FROM durable.history WHERE instance_id = $1 ORDER BY seq DESC LIMIT $2
) latest
WHERE after < $3 ORDER BY seq
"""


@dataclass(slots=True)
class Stored:
    """An instance as stored: fold `events` onto `snapshot` to get its state."""

    id: str
    version_id: int
    parent_id: str | None
    fan_id: int | None
    """Set if its parent waits for it to end."""
    has_slot: bool
    trace: str | None
    created_at: datetime
    snapshot: State | None
    events: list[Event]
    seq: int
    """The length of the whole history."""
    input_bytes: int
    snapshot_bytes: int
    tail_bytes: int


@dataclass(frozen=True, slots=True)
class Record:
    """A whole history, and all that was stored beside it, as of one moment."""

    stored: Stored
    snapshot: State | None
    snapshot_seq: int
    ending: Ending | None
    taken: bool
    """An attempt may be under way."""


def decode_origin(text: str | None) -> Origin | None:
    """Read an instance's `origin` column."""
    return None if text is None else decode(Origin, text)


def read_stored(db: Database, row: Row) -> Stored:
    """Decode a row with `COLUMNS`."""
    snapshot, tail = db.unseal(row["snapshot"]), list(map(db.unseal, row["tail"]))
    events: list[Event] = []
    for commit in tail:
        events += decode_events(commit)
    if snapshot is None and not (events and type(events[0]) is Started):  # Unless it is a fork.
        input, trigger = (payloads.decode(db.unseal(row[c])) for c in ("input", "trigger"))
        about = row["owner"] or None, Subject.from_key(row["subject"]), row["started_by"]
        origin = decode_origin(row["origin"])
        at = row["created_at"]
        if origin and origin.at:
            origin, at = replace(origin, since=origin.since or at), origin.at
        events.insert(0, Started(at, row["id"], input, trigger, row["semantics"], *about, origin))
    return Stored(
        id=row["id"],
        version_id=row["version_id"],
        parent_id=row["parent_id"],
        fan_id=row["fan_id"],
        has_slot=row["has_slot"],
        trace=row["trace"],
        created_at=row["created_at"],
        snapshot=None if snapshot is None else decode_state(snapshot),
        events=events,
        seq=(row["snapshot_seq"] or 0) + len(events),
        input_bytes=len(row["input"] or "") + len(row["trigger"]),
        snapshot_bytes=len(snapshot or ""),
        tail_bytes=sum(map(len, tail)),
    )


async def load(
    db: Database, instance_id: str, *, whole: bool = False, conn: "Connection | None" = None
) -> Stored | None:
    """Read an instance from its snapshot on, or with `whole` from its first event."""
    rows = await db.fetch(_LOAD, instance_id, not whole, conn=conn)
    return read_stored(db, rows[0]) if rows else None


async def load_short(db: Database, instance_ids: list[str], conn: Connection) -> list[Stored]:
    """Read, from their first events, those instances whose histories are short."""
    return [read_stored(db, row) for row in await db.fetch(_LOAD_SHORT, instance_ids, conn=conn)]


async def size(db: Database, instance_id: str) -> int:
    """Return the bytes in a history."""
    return int((await db.fetch(_BYTES, instance_id))[0][0])


async def latest(db: Database, instance_id: str, commits: int, most_bytes: int) -> list[Event]:
    """Read the events of the last commits, as far back as the one that exceeds `most_bytes`."""
    rows = await db.fetch(_LATEST, instance_id, commits, most_bytes)
    return [event for (text,) in rows for event in decode_events(db.unseal(text))]


async def load_record(db: Database, instance_id: str) -> Record | None:
    """Read what it takes to check an instance against its own history."""
    for row in await db.fetch(_LOAD_RECORD, instance_id):
        snapshot = decode_state(db.unseal(row["kept"])) if row["kept"] else None
        ending = decode_ending(db, row["ending"]) if row["ending"] else None
        return Record(
            read_stored(db, row), snapshot, row["kept_seq"] or 0, ending, bool(row["taken"])
        )
    return None
