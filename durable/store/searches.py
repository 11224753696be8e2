"""Finding instances by any mix of filters, without reading those that completed to rule them out.

A search is planned afresh for each call, which drops the filters that are not in use.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate
from uuid import UUID

from durable.machine.records import Status, Subject
from durable.store import plans
from durable.store.database import Connection, Database, Row
from durable.store.instances import InstanceSummary
from durable.store.starts import first_id_at

# The ids are chosen first, so that an index alone can often do it. The range of version ids is
# there because an index checks a range as it goes, and a list only after reading the row.
_SEARCH = """
SELECT i.id::text, i.definition, (SELECT number FROM durable.versions WHERE id = i.version_id),
       coalesce(i.status, CASE
           WHEN q.paused THEN 'paused' WHEN q.waiting THEN 'waiting' ELSE 'running' END),
       coalesce(i.node, q.node), i.failure_code, i.created_at, i.ended_at, nullif(i.owner, ''),
       i.parent_id::text, i.subject
FROM durable.instances i LEFT JOIN LATERAL (
    SELECT * FROM durable.queue WHERE i.status IS NULL AND instance_id = i.id OFFSET 0
) q ON true
WHERE i.id = ANY(ARRAY(
    SELECT {id} FROM {source}
    WHERE ($1::text IS NULL OR i.definition = $1)
      AND ($2::text IS NULL OR CASE $2 {statuses} END)
      AND ($3::text IS NULL OR i.failure_code = $3)
      AND ($4::timestamptz IS NULL OR i.created_at >= $4)
      AND ($5::timestamptz IS NULL OR i.created_at < $5)
      AND ($6::text IS NULL OR i.subject = $6)
      AND ($7::text = '' OR {row}.owner = $7 AND i.owner = $7)
      AND ($8::uuid IS NULL OR i.parent_id = $8)
      AND ($9::uuid IS NULL OR {id} < $9)
      AND ($11::text IS NULL OR i.start_key = $11)
      AND ($12::text IS NULL OR {row}.node = $12)
      AND ($13::bigint[] IS NULL
           OR i.version_id = ANY($13) AND i.version_id BETWEEN $13[1] AND $13[cardinality($13)])
      AND ($14::uuid[] IS NULL OR {id} = ANY($14))
      AND ($15::uuid IS NULL OR {id} >= $15)
      AND ($16::uuid IS NULL OR {id} <= $16)
    ORDER BY {id} DESC{order} LIMIT $10))
ORDER BY i.id DESC
"""
_OF_INSTANCES = {
    "source": "durable.instances i",
    "row": "i",
    "id": "i.id",
    "statuses": """
        WHEN 'failed' THEN i.failure_code IS NOT NULL
        WHEN 'cancelled' THEN i.stopped_at IS NOT NULL AND i.failure_code IS NULL
        ELSE i.status = $2""",
}
_SEARCH_ALL = _SEARCH.format(**_OF_INSTANCES, order="")
# Only the definition's index has this order. For a common definition the planner would otherwise
# walk the primary key, and read every row if the other filters match none.
_SEARCH_DEFINITION = _SEARCH.format(**_OF_INSTANCES, order=", i.version_id DESC")
_SEARCH_LIVE = _SEARCH.format(
    source="durable.queue q JOIN durable.instances i ON i.id = q.instance_id",
    row="q",
    id="q.instance_id",
    statuses="""
        WHEN 'running' THEN NOT (q.waiting OR q.paused)
        WHEN 'waiting' THEN q.waiting AND NOT q.paused
        WHEN 'paused' THEN q.paused""",
    order="",
)
_LIVE = (Status.RUNNING, Status.WAITING, Status.PAUSED)
# An inline graph's instances go by their definition's key, a slash and their place.
_VERSIONS = """
SELECT ARRAY(
    SELECT (SELECT id FROM durable.versions WHERE definition_id = d.id AND number = $2)
    FROM durable.definitions d WHERE key = ANY($1::text[]))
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


async def search(db: Database, by: Search) -> list[InstanceSummary]:
    """List instances, newest first."""
    parts = [by]
    if by.node and not (by.status or by.only_live):  # Each of these has an index. A node has none.
        stopped = (replace(by, status=status) for status in (Status.FAILED, Status.CANCELLED))
        parts = [replace(by, only_live=True), *stopped]
    filters = (by.failure_code, by.since, by.until, by.subject and by.subject.key, by.owner)
    finer = (by.parent_id, by.before_id, by.most, by.start_key, by.node)
    found: dict[str, Row] = {}
    async with plans.afresh(db) as conn:
        versions, candidates = await _versions(db, by, conn), await _candidates(db, by, conn)
        ids = versions, candidates, *await _id_range(db, by, conn)
        for part in parts:
            args = (by.definition, part.status, *filters, *finer, *ids)
            found |= {row[0]: row for row in await db.fetch(_statement(part), *args, conn=conn)}
    return [_summary(found[id]) for id in sorted(found, reverse=True)[: by.most]]


def _statement(by: Search) -> str:
    if by.status in _LIVE or by.only_live:
        return _SEARCH_LIVE
    stopped = by.failure_code or by.status in (Status.FAILED, Status.CANCELLED)
    narrower = stopped or by.subject or by.parent_id or by.start_key or by.matching
    return _SEARCH_DEFINITION if by.definition and not narrower else _SEARCH_ALL


async def _versions(db: Database, by: Search, conn: Connection) -> list[int] | None:
    if by.version is None or by.definition is None:
        return None
    keys = list(accumulate(by.definition.split("/"), "{}/{}".format))
    return sorted(filter(None, (await db.fetch(_VERSIONS, keys, by.version, conn=conn))[0][0]))


async def _candidates(db: Database, by: Search, conn: Connection) -> list[UUID] | None:
    text = by.matching or by.start_key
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
