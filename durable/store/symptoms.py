"""Signs of trouble among instances, for the doctor.

Each statement takes an owner, or '' for all, as $1 and the patience as $2. It selects what its rows
are grouped by, an instance, since when that has been so, and a word on the cause.
"""

from dataclasses import dataclass
from datetime import timedelta

from durable.store.database import Connection, Database
from durable.store.leases import LIVE_WORKERS
from durable.store.queue import PAUSED
from durable.store.trees import UNCOMPENSATED

MOST_COUNTED = 1_000
_MOST_SLEEPERS = 20_000
_MOST_GROUPS = 10
_MOST_EXAMPLES = 3
_FAILING_ATTEMPTS = 3

_LATE = "durable.now() - $2::interval"
_ROLES = f"""
SELECT count(*) FILTER (WHERE '' = ANY(step_types)), count(*) FILTER (WHERE fires_timers)
FROM ({LIVE_WORKERS}) w
"""


def _mine(owner: str) -> str:
    return f"($1::text = '' OR {owner} = $1)"


def _of_instance(column: str, id: str = "instance_id") -> str:
    return f"(SELECT {column} FROM durable.instances WHERE id = {id})"


_SERVED = f"ARRAY(SELECT unnest(step_types) FROM ({LIVE_WORKERS}) w)"
_READY = f"FROM durable.queue q WHERE ready_at <= {_LATE} AND {_mine('owner')} AND NOT {PAUSED}"

# An unserved step type is a problem from the first, so it gets no patience.
UNSERVED = f"""
SELECT step_type, instance_id, ready_at, NULL FROM durable.queue
WHERE ready_at IS NOT NULL AND {_mine("owner")} AND step_type <> '' AND step_type <> ALL({_SERVED})
"""
BACKLOG = f"SELECT step_type, instance_id, ready_at, NULL {_READY} AND step_type = ANY({_SERVED})"
LATE_TIMERS = f"""
SELECT '', instance_id, due_at, NULL FROM durable.waits WHERE due_at <= {_LATE} AND {_mine("owner")}
UNION ALL
SELECT '', instance_id, due_at, NULL FROM durable.admissions
WHERE due_at <= {_LATE} AND {_mine(_of_instance("owner"))}
"""
UNDELIVERED = f"""
SELECT '', e.instance_id, e.sent_at, NULL FROM durable.deliveries d
CROSS JOIN LATERAL (SELECT * FROM durable.events WHERE id = d.event_id OFFSET 0) e
WHERE sent_at <= {_LATE} AND {_mine(f"coalesce({_of_instance('owner', 'e.instance_id')}, e.owner)")}
"""
_STARTS = f"""
FROM durable.pending_starts p WHERE {
    _mine('''coalesce(
    (SELECT owner FROM durable.events WHERE id = p.event_id),
    (SELECT owner FROM durable.definitions WHERE id = p.definition_id))''')
}
"""
LATE_STARTS = f"SELECT lane, NULL::uuid, due_at, NULL {_STARTS} AND due_at <= {_LATE}"
FAILING_STARTS = f"""
SELECT coalesce((SELECT key FROM durable.definitions WHERE id = p.definition_id), ''), NULL::uuid,
       happened_at, last_error
{_STARTS} AND failures > 0 AND happened_at <= {_LATE}
"""
REFUSED_STARTS = f"""
SELECT definition, NULL::uuid, refused_at, cause FROM durable.refusals WHERE {_mine("owner")}
ORDER BY id DESC
"""
# A backoff that has grown past the patience stands for many failures, with no history to read.
BACKING_OFF = f"""
SELECT {_of_instance("definition")}, instance_id, NULL::timestamptz, NULL FROM durable.waits
WHERE kind = 'retry' AND due_at > durable.now() + $2 AND {_mine("owner")}
"""
ABANDONED = f"""
SELECT '', instance_id, NULL::timestamptz, NULL FROM durable.queue q
WHERE worker_id IS NOT NULL AND {_mine("owner")} AND NOT EXISTS (
    SELECT FROM durable.workers
    WHERE id = q.worker_id AND renewed_at + lease + $2 > clock_timestamp() OFFSET 0)
"""
# No index can find a missing wait row, so only the oldest instances are checked. One that nothing
# wakes will be among those in the end.
UNWAKEABLE = f"""
SELECT '', instance_id, NULL::timestamptz, NULL FROM (
    SELECT * FROM durable.queue ORDER BY instance_id LIMIT {_MOST_SLEEPERS}
) q
WHERE ready_at IS NULL AND worker_id IS NULL AND NOT paused AND NOT gated AND {_mine("owner")}
  AND NOT EXISTS (SELECT FROM durable.waits WHERE instance_id = q.instance_id OFFSET 0)
"""
FAILED_COMPENSATIONS = f"""
SELECT definition, id, ended_at, NULL FROM durable.instances i
WHERE {UNCOMPENSATED} AND {_mine("owner")}
"""
_MESSAGES = f"FROM durable.outbox WHERE {_mine(_of_instance('owner'))}"
FAILING_MESSAGES = f"""
SELECT topic, instance_id, created_at, last_error {_MESSAGES} AND last_error IS NOT NULL
  AND (attempts >= {_FAILING_ATTEMPTS} OR created_at <= {_LATE})
"""
UNCARRIED_MESSAGES = f"SELECT topic, instance_id, due_at, NULL {_MESSAGES} AND due_at <= {_LATE}"
_SCHEDULES = f"""
SELECT (SELECT key FROM durable.definitions WHERE id = definition_id), NULL::uuid, {{}}, last_error
FROM durable.schedules q WHERE next_slot IS NOT NULL AND {_mine("owner")}
"""
FAILING_SCHEDULES = f"{_SCHEDULES.format('last_slot')} AND last_error IS NOT NULL"
SHORTENED_SCHEDULES = f"{_SCHEDULES.format('last_slot')} AND cut_short"
LATE_SCHEDULES = f"{_SCHEDULES.format('due_at')} AND due_at <= {_LATE} AND NOT {PAUSED}"
PAUSED_OWNERS = f"""
SELECT owner, NULL::uuid, NULL::timestamptz, NULL FROM durable.paused_owners WHERE {_mine("owner")}
"""

_GROUPED = f"""
SELECT label, count(*), sum(count(*)) OVER () = {MOST_COUNTED}, durable.now() - min(since),
       (array_remove(array_agg(DISTINCT id::text), NULL))[:{_MOST_EXAMPLES}], max(cause::text)
FROM ({{}} LIMIT {MOST_COUNTED}) found (label, id, since, cause)
WHERE $2::interval IS NOT NULL GROUP BY label ORDER BY 2 DESC, 1 LIMIT {_MOST_GROUPS}
"""


@dataclass(frozen=True, slots=True)
class Symptom:
    """The rows that one statement found under one label."""

    label: str
    count: int
    capped: bool
    """Whether the counting stopped before the last of them."""
    age: timedelta | None
    instances: list[str]
    cause: str | None


async def look_for(
    db: Database, statement: str, owner: str, patience: timedelta, conn: Connection
) -> list[Symptom]:
    """Run one of this module's statements, and return its largest groups."""
    rows = await db.fetch(_GROUPED.format(statement), owner, patience, conn=conn)
    return [Symptom(*row) for row in rows]


async def live_roles(db: Database, conn: Connection) -> tuple[int, int]:
    """Count the live workers that run steps, and those that have the timers role."""
    ((steps, timers),) = await db.fetch(_ROLES, conn=conn)
    return steps, timers
