"""What only a process that traces or measures asks of the database."""

from collections.abc import Sequence
from dataclasses import dataclass

from durable.store import outbox
from durable.store.database import Connection, Database
from durable.store.queue import PAUSED

COUNTED = 20_000
"""Up to so many ready instances, the queue is counted. Beyond, it is sampled."""

SAMPLED_PAGES = 1_000
_TOPIC = "telemetry"

_GIVE_TRACES = """
UPDATE durable.instances i
SET trace = CASE WHEN i.trace IS NOT DISTINCT FROM o.seen THEN o.trace ELSE i.trace END
FROM unnest($1::uuid[], $2::text[], $3::text[]) AS o (id, seen, trace)
WHERE i.id = ANY(ARRAY[o.id]) RETURNING i.id::text, i.trace
"""
_NOTE_TERMINATION = """
INSERT INTO durable.terminations SELECT $1 FROM durable.subscriptions WHERE topic = $2
ON CONFLICT DO NOTHING
"""
_TAKE_TERMINATIONS = """
DELETE FROM durable.terminations WHERE instance_id = ANY(ARRAY(
    SELECT instance_id FROM durable.terminations
    ORDER BY instance_id LIMIT $1 FOR UPDATE SKIP LOCKED))
RETURNING instance_id::text
"""
# The sample is always of the same pages, so that the gauges move only when the queue does.
_QUEUE_SIZES = f"""
WITH counted AS MATERIALIZED (
    SELECT owner, step_type, ready_at FROM durable.queue WHERE ready_at IS NOT NULL
    ORDER BY owner, step_type LIMIT $1::integer + 1
), share AS MATERIALIZED (
    SELECT least($2::float8 * current_setting('block_size')::integer
                 / greatest(pg_relation_size('durable.queue'), 1), 1) AS of_pages
), seen AS (
    SELECT owner, step_type, count(*) AS counted, 0 AS sampled, min(ready_at) AS oldest
    FROM counted GROUP BY owner, step_type
    UNION ALL
    SELECT owner, step_type, 0, count(*), min(ready_at)
    FROM durable.queue TABLESAMPLE SYSTEM ((SELECT 100 * of_pages FROM share)) REPEATABLE (0)
    WHERE ready_at IS NOT NULL AND (SELECT count(*) FROM counted) > $1 GROUP BY owner, step_type
)
SELECT step_type, greatest(sum(counted), sum(sampled) / (SELECT of_pages FROM share))::bigint,
       extract(epoch FROM durable.now() - min(oldest))::float8
FROM seen q WHERE NOT {PAUSED} GROUP BY step_type
"""


@dataclass(frozen=True, slots=True)
class Offer:
    """A trace context for an instance, to be taken if it still has the one that was `seen`."""

    instance_id: str
    seen: str | None
    trace: str


async def give_traces(db: Database, offers: Sequence[Offer]) -> list[str | None]:
    """Return the context that each instance now has."""
    ids = [offer.instance_id for offer in offers]
    rows = await db.fetch(_GIVE_TRACES, ids, [o.seen for o in offers], [o.trace for o in offers])
    traces = {row[0]: row[1] for row in rows}
    return [traces.get(id) for id in ids]


async def ask_for_terminations(db: Database) -> None:
    """Have `note_termination` leave its notes from now on."""
    await outbox.subscribe(db, [_TOPIC])


async def note_termination(db: Database, instance_id: str, conn: Connection) -> None:
    """Leave it to a worker to report an instance that ends in this transaction."""
    await db.fetch(_NOTE_TERMINATION, instance_id, _TOPIC, conn=conn)


async def take_terminations(db: Database, most: int) -> list[str]:
    """Return the ids of instances to report. Each is given out once."""
    return [id for (id,) in await db.fetch(_TAKE_TERMINATIONS, most)]


async def queue_sizes(
    db: Database, conn: "Connection | None" = None
) -> list[tuple[str, int, float]]:
    """List the step types that ready instances need, each with their number and greatest age."""
    rows = await db.fetch(_QUEUE_SIZES, COUNTED, SAMPLED_PAGES, conn=conn)
    return [(step_type, count, age) for step_type, count, age in rows]
