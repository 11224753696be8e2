"""Old events: who may yet hear one, and deleting those that nobody can."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from durable.store.database import Database

# As the index `instances_retryable` has them.
_RETRYABLE = "failure_code NOT IN ('ended_by_graph', 'step_limit_exceeded')"
_SINCE = "durable.hears_since(origin, created_at)"

_NEXT_FAILED = f"""
SELECT version_id, owner, {_SINCE} FROM durable.instances WHERE {_RETRYABLE} {{after}}
ORDER BY 1, 2, 3 LIMIT 1
"""
# One statement, because a pending start becomes a live instance, and that fails and is retried.
# `failed` hops along its index, so its cost does not follow the number of failures.
_AUDIENCE = f"""
WITH RECURSIVE failed (version_id, owner, since) AS (
    ({_NEXT_FAILED.format(after="")})
    UNION ALL
    SELECT next.* FROM failed f CROSS JOIN LATERAL (
        {_NEXT_FAILED.format(after="AND (version_id, owner) > (f.version_id, f.owner)")}
    ) next
)
SELECT version_id, owner, min(since) FROM (
    SELECT * FROM failed
    UNION ALL
    SELECT version_id, i.owner, CASE WHEN origin IS NULL THEN created_at ELSE {_SINCE} END
    FROM durable.queue q
    CROSS JOIN LATERAL (SELECT * FROM durable.instances WHERE id = q.instance_id OFFSET 0) i
    UNION ALL
    SELECT (SELECT version_id FROM durable.definitions WHERE id = p.definition_id),
           (SELECT owner FROM durable.events WHERE id = p.event_id), happened_at
    FROM durable.pending_starts p WHERE event_id IS NOT NULL
) hearers
GROUP BY version_id, owner
"""
_PAGE = """
SELECT id, sent_at, instance_id IS NOT NULL, owner, name, subject IS NOT NULL FROM durable.events
WHERE id > $1 ORDER BY id LIMIT $2
"""
# An ended instance comes back by a retry, or when a parent that waited for it recalls it. Its
# branches hear its signals, and may still be cleaning up after it was terminated.
_TARGET_MAY_HEAR = f"""(
    EXISTS (
        WITH RECURSIVE up AS (
            SELECT parent_id, fan_id, status, failure_code FROM durable.instances
            WHERE id = e.instance_id
            UNION ALL
            SELECT above.* FROM up CROSS JOIN LATERAL (
                SELECT parent_id, fan_id, status, failure_code FROM durable.instances
                WHERE id = up.parent_id AND up.fan_id IS NOT NULL OFFSET 0
            ) above
        )
        SELECT FROM up WHERE status IS NULL OR {_RETRYABLE})
    OR EXISTS (
        WITH RECURSIVE down (id, may_run) AS (
            SELECT e.instance_id, false
            UNION ALL
            SELECT below.* FROM down CROSS JOIN LATERAL (
                SELECT id, status IS NULL OR failure_code = 'compensation_failed'
                FROM durable.instances WHERE parent_id = down.id AND fan_id IS NOT NULL OFFSET 0
            ) below
        )
        SELECT FROM down WHERE may_run)
)"""
_DELETE = f"""
WITH expired AS MATERIALIZED (
    SELECT found.id FROM unnest($1::bigint[], $2::text[]) AS judged (id, owner) CROSS JOIN LATERAL (
        SELECT id FROM durable.events e
        WHERE id = judged.id AND owner || '' = judged.owner
          AND NOT EXISTS (SELECT FROM durable.deliveries WHERE event_id = e.id OFFSET 0)
          AND NOT EXISTS (SELECT FROM durable.pending_starts WHERE event_id = e.id OFFSET 0)
          AND CASE WHEN e.instance_id IS NULL THEN true
                   WHEN EXISTS (
                       SELECT FROM durable.consumptions
                       WHERE instance_id = e.instance_id AND event_id = e.id OFFSET 0) THEN true
                   ELSE NOT {_TARGET_MAY_HEAR} END
        FOR UPDATE SKIP LOCKED
    ) found
), consumed AS (
    DELETE FROM durable.consumptions WHERE event_id = ANY(ARRAY(SELECT id FROM expired))
)
DELETE FROM durable.events WHERE id = ANY(ARRAY(SELECT id FROM expired)) RETURNING 1
"""


@dataclass(frozen=True, slots=True)
class Hearers:
    """The instances of one version and owner that are live, may be retried, or are yet to start."""

    version_id: int | None
    """None for starts whose definitions have yet to be found."""
    owner: str
    since: datetime
    """When the first of them began to hear events."""


@dataclass(frozen=True, slots=True)
class Envelope:
    """A stored event, without its payload."""

    id: int
    sent_at: datetime
    is_signal: bool
    owner: str
    name: str
    has_subject: bool


async def audience(db: Database) -> list[Hearers]:
    """List all who could still reach a wait, as of one moment."""
    return [Hearers(*row) for row in await db.fetch(_AUDIENCE)]


async def page(db: Database, after: int, most: int) -> list[Envelope]:
    """List events in the order of their ids."""
    return [Envelope(*row) for row in await db.fetch(_PAGE, after, most)]


async def delete(db: Database, events: Sequence[Envelope]) -> int:
    """Delete events with their consumptions, and count them.

    One stays if it has yet to be delivered or to start something, or has been given another owner.
    So does a signal that its instance has not consumed and still could.
    """
    ids, owners = [event.id for event in events], [event.owner for event in events]
    return len(await db.fetch(_DELETE, ids, owners)) if events else 0
