"""Finding instances, and reading how they ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from pydantic import ConfigDict, TypeAdapter

from durable.machine.records import Ending, Status, Subject
from durable.store.database import Connection, Database, Row
from durable.store.queue import PAUSED
from durable.store.starts import first_id_at

# Planned afresh for each call, which drops the filters that are not in use. Live instances are
# found from the queue, since they may be few among millions that have ended.
_SEARCH = """
SELECT i.id::text, i.definition, (SELECT number FROM durable.versions WHERE id = i.version_id),
       coalesce(i.status, CASE
           WHEN q.paused THEN 'paused' WHEN q.waiting THEN 'waiting' ELSE 'running' END),
       coalesce(i.node, q.node), i.failure_code, i.created_at, i.ended_at, nullif(i.owner, ''),
       i.parent_id::text, i.subject
FROM {source}
WHERE ($1::text IS NULL OR i.definition = $1)
  AND ($2::text IS NULL OR CASE $2
        WHEN 'running' THEN NOT (q.waiting OR q.paused)
        WHEN 'waiting' THEN q.waiting AND NOT q.paused
        WHEN 'paused' THEN q.paused
        WHEN 'failed' THEN i.failure_code IS NOT NULL
        WHEN 'cancelled' THEN i.stopped_at IS NOT NULL AND i.failure_code IS NULL
        ELSE i.status = $2 END)
  AND ($3::text IS NULL OR i.failure_code = $3)
  AND ($4::timestamptz IS NULL OR i.created_at >= $4)
  AND ($5::timestamptz IS NULL OR i.created_at < $5)
  AND ($6::text IS NULL OR i.subject = $6)
  AND ($7::text = '' OR i.owner = $7)
  AND ($8::uuid IS NULL OR i.parent_id = $8)
  AND ($9::uuid IS NULL OR {id} < $9)
  AND ($11::text IS NULL OR i.start_key = $11)
  AND ($12::integer IS NULL OR i.version_id = ANY(ARRAY(
        SELECT v.id FROM durable.definitions d JOIN durable.versions v ON v.definition_id = d.id
        WHERE v.number = $12 AND (d.key = $1 OR starts_with($1, d.key || '/')))))
  AND ($13::text IS NULL OR coalesce(i.node, q.node) = $13)
  AND ($14::uuid[] IS NULL OR {id} = ANY($14))
  AND ($15::uuid IS NULL OR {id} >= $15)
  AND ($16::uuid IS NULL OR {id} <= $16)
ORDER BY {id} DESC LIMIT $10
"""
# The ids between which all that started within two times lie, however wrong a starter's clock was.
_ASTRAY = "FROM durable.instances WHERE durable.astray(id, created_at)"
_ID_RANGE = f"""
SELECT least($3::uuid, (SELECT id {_ASTRAY} AND created_at >= $1 ORDER BY id LIMIT 1)),
       greatest($4::uuid, (SELECT id {_ASTRAY} AND created_at < $2 ORDER BY id DESC LIMIT 1))
"""
_ASTRAY_SECONDS = 61
# `types` hops along the index from each subject type to the next. ";" is what follows ":".
_MATCHING = """
WITH RECURSIVE types (name) AS (
    SELECT split_part(min(subject), ':', 1) FROM durable.instances
    UNION ALL
    SELECT (SELECT split_part(min(subject), ':', 1) FROM durable.instances
            WHERE subject >= name || ';')
    FROM types WHERE name IS NOT NULL
)
SELECT array_agg(id) FROM (
    SELECT id FROM durable.instances WHERE id = $2
    UNION SELECT id FROM durable.instances WHERE start_key = $1
    UNION SELECT instance_id FROM durable.waits WHERE address = 'c:' || $1
    UNION SELECT id FROM durable.instances WHERE subject = ANY(
        ARRAY(SELECT name || ':' || $1 FROM types) || ARRAY[$1, regexp_replace($1, ' +', ':')])
) found
"""
_SEARCH_ALL = _SEARCH.format(
    source="""durable.instances i LEFT JOIN LATERAL (
        SELECT * FROM durable.queue WHERE i.status IS NULL AND instance_id = i.id OFFSET 0
    ) q ON true""",
    id="i.id",
)
_SEARCH_LIVE = _SEARCH.format(
    source="durable.queue q JOIN durable.instances i ON i.id = q.instance_id", id="q.instance_id"
)
_LIVE = (Status.RUNNING, Status.WAITING, Status.PAUSED)
_OWNER = "SELECT owner FROM durable.instances WHERE id = $1::text::uuid"
PLAN_AFRESH = """
SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off
"""
PLAN_FREELY = "SET LOCAL enable_seqscan = on; SET LOCAL enable_sort = on"
"""After `PLAN_AFRESH`, for statements that sort a bounded number of rows, or read a whole table."""
_ENDINGS = "SELECT id::text, ending FROM durable.instances WHERE id = ANY($1::uuid[])"
_STANDING = f"""
WITH live AS (SELECT * FROM durable.workers WHERE renewed_at + lease > clock_timestamp())
SELECT durable.now(), i.ended_at, q.worker_id IS NOT NULL, q.ready_at IS NOT NULL, {PAUSED},
       q.paused IS TRUE, q.gated IS TRUE, q.step_type,
       (SELECT name FROM live WHERE id = q.worker_id),
       ARRAY(SELECT DISTINCT unnest(step_types) FROM live)
FROM durable.instances i LEFT JOIN durable.queue q ON q.instance_id = i.id WHERE i.id = $1
"""
_SET_VERSION = "UPDATE durable.instances SET version_id = $2 WHERE id = $1"
_ENDING = TypeAdapter(list[Ending], config=ConfigDict(defer_build=True))


@dataclass(frozen=True, slots=True)
class InstanceSummary:
    """One line of a search."""

    id: str
    definition: str
    version: int
    status: Status
    node: str | None
    failure_code: str | None
    started_at: datetime
    ended_at: datetime | None
    owner: str | None
    parent_id: str | None
    subject: Subject | None


@dataclass(frozen=True, slots=True)
class Search:
    """Filters, each of which may be None, and a place in the results."""

    definition: str | None
    status: Status | None
    failure_code: str | None
    since: datetime | None
    until: datetime | None
    subject: Subject | None
    owner: str
    parent_id: str | None
    before_id: str | None
    most: int
    start_key: str | None = None
    version: int | None = None
    node: str | None = None
    matching: str | None = None
    only_live: bool = False


@dataclass(frozen=True, slots=True)
class Standing:
    """An instance's place in the queue, and whether any live worker could take it."""

    now: datetime
    ended_at: datetime | None
    held: bool
    ready: bool
    owner_paused: bool
    paused: bool
    gated: bool
    step_type: str | None
    """What it is queued for. None once it has ended."""
    worker: str | None
    served: list[str]
    """The step types of all live workers, with "" if there is any that runs steps."""


async def search(db: Database, by: Search) -> list[InstanceSummary]:
    """List instances, newest first."""
    filters = (by.definition, by.status, by.failure_code, by.since, by.until)
    whose = (by.subject and by.subject.key, by.owner, by.parent_id)
    statement = _SEARCH_LIVE if by.status in _LIVE or by.only_live else _SEARCH_ALL
    async with db.transaction() as conn:
        await conn.execute(PLAN_AFRESH)
        ids = await _matching(db, by.matching, conn), *await _id_range(db, by, conn)
        finer = by.start_key, by.version, by.node, *ids
        rows = await db.fetch(statement, *filters, *whose, by.before_id, by.most, *finer, conn=conn)
    return [_summary(row) for row in rows]


async def endings(db: Database, instance_ids: Sequence[str]) -> dict[str, Ending | None]:
    """Map each id that exists to its ending, which is None while it is live."""
    rows = await db.fetch(_ENDINGS, instance_ids)
    return {id: ending and decode_ending(db, ending) for id, ending in rows}


def decode_ending(db: Database, text: str) -> Ending:
    """Read an instance's `ending` column."""
    return _ENDING.validate_json(f"[{db.unseal(text)}]")[0]


async def owner_of(db: Database, instance_id: str, conn: "Connection | None") -> str | None:
    """Return an instance's owner, which is "" for the application's, or None if it is unknown."""
    rows = await db.fetch(_OWNER, instance_id, conn=conn)
    return rows[0][0] if rows else None


async def standing(db: Database, instance_id: str) -> Standing | None:
    """Read where an instance stands with the workers."""
    rows = await db.fetch(_STANDING, instance_id)
    return Standing(*rows[0]) if rows else None


async def set_version(db: Database, instance_id: str, version_id: int, conn: Connection) -> None:
    """Move a locked instance to another version, in the transaction that records why."""
    await db.fetch(_SET_VERSION, instance_id, version_id, conn=conn)


async def _matching(db: Database, text: str | None, conn: Connection) -> list[UUID] | None:
    if text is None:
        return None
    try:
        id = UUID(text)
    except ValueError:
        id = None
    return (await db.fetch(_MATCHING, text, id, conn=conn))[0][0] or []


async def _id_range(db: Database, by: Search, conn: Connection) -> Sequence[UUID | None]:
    if not (by.since or by.until):
        return None, None
    lowest = by.since and first_id_at(by.since, -_ASTRAY_SECONDS)
    highest = by.until and first_id_at(by.until, _ASTRAY_SECONDS)
    return tuple((await db.fetch(_ID_RANGE, by.since, by.until, lowest, highest, conn=conn))[0])


def _summary(row: Row) -> InstanceSummary:
    values = list(row)
    values[3], values[-1] = Status(values[3]), Subject.from_key(values[-1])
    return InstanceSummary(*values)
