"""Creating an instance with a past. Nothing here locks or writes a row of the original."""

from collections.abc import Sequence
from dataclasses import dataclass

from durable import payloads
from durable.machine.events import Event, encode_events
from durable.machine.state import State, encode_state
from durable.store import histories
from durable.store.database import Connection, Database
from durable.store.histories import Stored
from durable.store.starts import CREATED, enqueue

# One statement, so that what it has consumed is in step with its history.
_ORIGINAL = f"""
SELECT {histories.COLUMNS}, i.slot,
       (SELECT cancellation IS NOT NULL FROM durable.queue WHERE instance_id = i.id) AS cancelling,
       (SELECT d.status = 'active' FROM durable.versions v
        JOIN durable.definitions d ON d.id = v.definition_id WHERE v.id = i.version_id) AS active,
       ARRAY(
           SELECT DISTINCT event_id FROM durable.consumptions WHERE instance_id = ANY(
               i.id || ARRAY(SELECT json_array_elements_text(i.origin::json -> 'ancestors')::uuid))
       ) AS consumed
FROM {histories.WHOLE} WHERE i.id = $1
"""
_CONSUMED_BY_FANS = """
SELECT DISTINCT c.event_id FROM durable.fans f
CROSS JOIN LATERAL (SELECT id FROM durable.instances WHERE fan_id = f.id OFFSET 0) child
CROSS JOIN LATERAL (SELECT * FROM durable.consumptions WHERE instance_id = child.id OFFSET 0) c
WHERE f.instance_id = ANY($1::uuid[]) AND f.scope = ANY($2::text[])
"""
_CREATE = f"""
WITH created AS (
    INSERT INTO durable.instances (
        id, version_id, created_at, priority, semantics, owner, key_owner, definition, started_by,
        subject, trace, slot, origin, input, trigger)
    SELECT $2, $3, durable.now(), priority, semantics, owner, key_owner, definition, started_by,
           subject, $4, $5, $6, $7, trigger
    FROM durable.instances WHERE id = $1
    {CREATED}
), {enqueue("NULL::uuid")}
"""
_INHERIT = """
WITH history AS (
    INSERT INTO durable.history (instance_id, seq, events) VALUES ($1, 0, $3)
), snapshot AS (
    INSERT INTO durable.snapshots (instance_id, seq, state) VALUES ($1, $2, $4)
), consumed AS (
    INSERT INTO durable.consumptions (instance_id, event_id) SELECT $1, unnest($5::bigint[])
)
UPDATE durable.queue SET seq = $2, node = $6 WHERE instance_id = $1
"""


@dataclass(frozen=True, slots=True)
class Original:
    """An instance to fork, with its whole history."""

    stored: Stored
    slot: str | None
    cancelling: bool
    active: bool
    """Whether its definition may be started."""
    consumed: list[int]
    """The events that it would not hear again, because it or an ancestor has taken them."""


@dataclass(frozen=True, slots=True)
class Fork:
    """An instance to create. Its owner, subject, user and priority are its original's."""

    original_id: str
    version_id: int
    trace: str | None
    slot: str | None
    history: list[Event]
    state: State
    consumed: list[int]


async def read_original(db: Database, instance_id: str) -> Original | None:
    """Read an instance as of one moment."""
    for row in await db.fetch(_ORIGINAL, instance_id):
        stored, cancelling = histories.read_stored(db, row), bool(row["cancelling"])
        return Original(stored, row["slot"], cancelling, row["active"], row["consumed"])
    return None


async def consumed_by_fans(db: Database, parents: Sequence[str], scopes: Sequence[str]) -> set[int]:
    """Return the events that the children of these visits took."""
    return {row[0] for row in await db.fetch(_CONSUMED_BY_FANS, parents, scopes)}


async def create(db: Database, fork: Fork, conn: Connection) -> bool:
    """Store a fork, ready to run. False if its original has been deleted.

    With a snapshot from the first, no worker has to fold what it inherits.
    """
    state, history = fork.state, fork.history
    ids = fork.original_id, state.instance_id, fork.version_id
    input = db.seal(payloads.encode(state.input))
    start = fork.trace, fork.slot, payloads.encode(state.origin), input
    if not await db.fetch(_CREATE, *ids, *start, conn=conn):
        return False
    events, snapshot = db.seal(encode_events(history)), db.seal(encode_state(state))
    past = len(history), events, snapshot, fork.consumed, state.node
    await db.fetch(_INHERIT, state.instance_id, *past, conn=conn)
    return True
