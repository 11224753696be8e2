"""The starts that events and slots are owed.

A worker takes a row by pushing its `due_at` ahead, which only spares the others the same work.
The fence is deleting it: whoever does that creates its instances, in the same transaction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from durable.store.database import Connection, Database

SETTLED = """
(quiet_at IS NULL OR quiet_at <= (
    SELECT coalesce(min(happened_at), 'infinity') FROM durable.pending_starts
    WHERE event_id IS NOT NULL AND quiet_at IS NULL AND failures = 0 AND lane = ''))
"""
"""False for a debounced row while an event that could replace it has not been looked at."""


def slot_key(slot: str, subject: str) -> str:
    """Return the SQL for the start key of a slot's instance."""
    return f"'slot@' || extract(epoch FROM {slot})::bigint || ' ' || {subject}"


# Lanes take turns, so that a long for_each holds up no event.
_TAKE = f"""
WITH due AS MATERIALIZED (
    SELECT p.*, quiet_at IS NOT NULL AND EXISTS (
        SELECT FROM durable.pending_starts
        WHERE definition_id = p.definition_id AND series = p.series
          AND (happened_at, event_id) > (p.happened_at, p.event_id) AND happened_at < p.quiet_at
        OFFSET 0
    ) AS replaced, row_number() OVER (PARTITION BY p.lane ORDER BY due_at, id) AS turn
    FROM unnest($1::text[]) AS l (lane) CROSS JOIN LATERAL (
        SELECT * FROM durable.pending_starts
        WHERE lane = l.lane AND due_at <= durable.now() AND {SETTLED}
        ORDER BY due_at, id LIMIT $2 FOR UPDATE SKIP LOCKED
    ) p
), dropped AS (
    DELETE FROM durable.pending_starts WHERE id = ANY(ARRAY(SELECT id FROM due WHERE replaced))
), chosen AS MATERIALIZED (
    SELECT * FROM (
        SELECT p.*, e.*, sum(octet_length(e.payload)) OVER (
            ORDER BY turn, id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
        FROM due p LEFT JOIN LATERAL (
            SELECT name, owner, address, subject, sent_by, trace, payload FROM durable.events
            WHERE id = p.event_id OFFSET 0
        ) e ON true
        WHERE NOT replaced
    ) sized
    WHERE coalesce(bytes_before, 0) < $3::integer
), held AS (
    UPDATE durable.pending_starts SET due_at = durable.now() + $4
    WHERE id = ANY(ARRAY(SELECT id FROM chosen))
)
SELECT c.id, d.key, d.owner, CASE WHEN d.status = 'active' THEN d.version_id END,
       CASE WHEN c.event_id IS NULL THEN {slot_key("c.happened_at", "c.series")} END,
       c.event_id, c.definition_id, c.happened_at, durable.now(), c.quiet_at, c.failures, c.lane,
       c.series, c.last_error,
       c.name, c.owner, c.address, c.subject, c.sent_by, c.trace, c.payload
FROM chosen c
LEFT JOIN LATERAL (SELECT * FROM durable.definitions WHERE id = c.definition_id OFFSET 0) d ON true
ORDER BY c.turn, c.id
"""
# A definition counts as armed since the earliest under its key was. So an owner who overrides the
# application's definition, while an event waits to be judged, does not lose that event.
_ROUTES = """
SELECT p.event, p.owner, c.id, c.key, c.version_id, min(t.armed_at)
FROM unnest($1::text[], $2::text[]) AS p (event, owner)
CROSS JOIN LATERAL (
    SELECT found.* FROM (SELECT p.owner UNION SELECT '') AS o (owner), LATERAL (
        SELECT * FROM durable.event_triggers WHERE event = p.event AND owner = o.owner OFFSET 0
    ) found
) t
CROSS JOIN LATERAL (SELECT * FROM durable.definitions WHERE id = t.definition_id OFFSET 0) d
CROSS JOIN LATERAL (
    SELECT id, key, version_id FROM durable.definitions WHERE id = coalesce((
        SELECT id FROM durable.definitions
        WHERE key = d.key AND owner = p.owner AND status = 'active'), d.id)
    OFFSET 0
) c
WHERE p.event = (SELECT event FROM durable.event_triggers WHERE definition_id = c.id)
GROUP BY p.event, p.owner, c.id, c.key, c.version_id ORDER BY c.id
"""
_IN_USE = """
SELECT EXISTS (SELECT FROM durable.versions WHERE subject_type = $1)
    OR EXISTS (SELECT FROM durable.workers WHERE $2 = ANY(step_types))
"""
# If this process freezes before it commits, the server ends its session and frees the rows.
_FENCE = """
WITH gone AS (DELETE FROM durable.pending_starts WHERE id = ANY($1::bigint[]) RETURNING id)
SELECT ARRAY(SELECT id FROM gone), set_config('idle_in_transaction_session_timeout', '30s', true)
"""
_ADD = """
INSERT INTO durable.pending_starts (
    event_id, definition_id, happened_at, due_at, quiet_at, failures, lane, series, last_error)
SELECT * FROM unnest(
    $1::bigint[], $2::bigint[], $3::timestamptz[], $4::timestamptz[], $5::timestamptz[],
    $6::integer[], $7::text[], $8::text[], $9::text[])
"""
_CONSUME = "INSERT INTO durable.consumptions SELECT * FROM unnest($1::uuid[], $2::bigint[])"


@dataclass(frozen=True, slots=True)
class Pending:
    """A row of `pending_starts`. In one that was taken, `due_at` is the time of taking."""

    event_id: int | None
    definition_id: int | None
    happened_at: datetime
    due_at: datetime
    quiet_at: datetime | None
    failures: int
    lane: str
    series: str
    last_error: str | None


@dataclass(frozen=True, slots=True)
class Emitted:
    """A stored event. `subject` is a key, and `payload` is encoded."""

    name: str
    owner: str
    address: str | None
    subject: str | None
    by: str | None
    trace: str | None
    payload: str


@dataclass(frozen=True, slots=True)
class Taken:
    """A row, with its event and its definition where it has them."""

    id: int
    definition: str | None
    definition_owner: str
    version_id: int | None
    """None unless the definition is active."""
    start_key: str | None
    row: Pending
    event: Emitted | None


@dataclass(frozen=True, slots=True)
class Route:
    """A definition that an event starts, if it was sent since `armed_at`."""

    definition_id: int
    definition: str
    version_id: int
    armed_at: datetime


async def take(
    db: Database, lanes: Sequence[str], most: int, most_bytes: int, hold: timedelta
) -> list[Taken]:
    """Take up to `most` due rows of each lane, and drop those that a debounce has replaced."""
    return [
        Taken(
            row[0],
            row[1],
            row[2] or "",
            row[3],
            row[4],
            Pending(*row[5:14]),
            _emitted(db, row[14:]) if row[14] else None,
        )
        for row in await db.fetch(_TAKE, lanes, most, most_bytes, hold)
    ]


def _emitted(db: Database, columns: Sequence[Any]) -> Emitted:
    event = Emitted(*columns)
    return replace(event, payload=db.unseal(event.payload))


async def routes(db: Database, pairs: set[tuple[str, str]]) -> dict[tuple[str, str], list[Route]]:
    """Say what each pair of an event's name and owner starts."""
    found: dict[tuple[str, str], list[Route]] = {pair: [] for pair in pairs}
    if pairs:
        for event, owner, *route in await db.fetch(_ROUTES, *zip(*pairs, strict=True)):
            found[event, owner].append(Route(*route))
    return found


async def in_use(db: Database, subject_type: str, lane: str) -> bool:
    """Say whether a version was published for a subject type, or a worker serves its lane."""
    return bool((await db.fetch(_IN_USE, subject_type, lane))[0][0])


async def fence(db: Database, conn: Connection, ids: Sequence[int]) -> set[int]:
    """Delete rows, and return those that no other worker has dealt with first."""
    return set((await db.fetch(_FENCE, ids, conn=conn))[0][0])


async def add(db: Database, conn: Connection, rows: Sequence[Pending]) -> None:
    """Write what is left to do later."""
    if rows:
        columns = ([getattr(row, name) for row in rows] for name in Pending.__slots__)
        await db.fetch(_ADD, *columns, conn=conn)


async def consume(db: Database, conn: Connection, events: dict[str, int]) -> None:
    """Keep new instances, by id, from hearing the events that started them."""
    if events:
        await db.fetch(_CONSUME, list(events), list(events.values()), conn=conn)
