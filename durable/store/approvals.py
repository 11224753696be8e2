"""Requests for approval, their approvers and their trails. Each change holds the request's lock."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from durable import payloads
from durable.graph.tally import ApprovalStage, Approver
from durable.machine.records import Subject
from durable.payloads import Json
from durable.store import plans
from durable.store.approval_requests import (
    ApprovalRequest,
    ApprovalStatus,
    AuditAction,
    AuditEntry,
    Decision,
)
from durable.store.database import Connection, Database, Row
from durable.store.starts import new_instance_id

_READ = """
SELECT r.id::text, r.instance_id::text, i.definition, r.node, r.owner, i.subject, i.started_by,
       r.title, r.data, r.status, r.created_at, r.expires_at, r.closed_at, r.stage, r.stages,
       ARRAY(
           SELECT (stage, user_id, weight, approved, pending) FROM durable.approvers
           WHERE instance_id = r.instance_id AND request_id = r.id ORDER BY stage, user_id
       ) AS approvers,
       ARRAY(
           SELECT (at, action, stage, user_id, comment, approvers) FROM durable.approval_trail
           WHERE instance_id = r.instance_id AND request_id = r.id ORDER BY number
       ) AS trail,
       r.continue_on_rejection, r.excluded, r.abandoned, durable.now()
FROM ({}) r
CROSS JOIN LATERAL (SELECT * FROM durable.instances WHERE id = r.instance_id OFFSET 0) i
ORDER BY r.id
"""
_GET = _READ.format("SELECT * FROM durable.approvals WHERE id = $1 AND $2 IN (owner, '')")
_OF_INSTANCE = _READ.format("""
SELECT * FROM durable.approvals WHERE instance_id = $1 AND ($2::uuid IS NULL OR id > $2)
ORDER BY id LIMIT $3
""")
# No one can decide past the deadline, whether or not a worker has yet closed the request.
_PENDING = _READ.format("""
SELECT r.* FROM durable.approvers a
CROSS JOIN LATERAL (SELECT * FROM durable.approvals WHERE id = a.request_id OFFSET 0) r
WHERE a.pending AND a.user_id = $1 AND ($2::text = '' OR a.owner = $2)
  AND ($3::uuid IS NULL OR a.request_id > $3)
  AND (r.expires_at IS NULL OR r.expires_at > durable.now())
ORDER BY a.request_id LIMIT $4
""")
_OPEN_OF = "SELECT id::text FROM durable.approvals WHERE instance_id = $1 AND status = 'open'"
_LOCK = "SELECT FROM durable.approvals WHERE id = $1 AND $2 IN (owner, '') FOR UPDATE"

_INSERT = """
WITH request AS (
    INSERT INTO durable.approvals (
        instance_id, id, owner, node, created_at, expires_at, continue_on_rejection, stages,
        excluded, title, data)
    VALUES ($1, $2, $3, $4, durable.now(), $5, $6, $7, $8, $9, $10)
)
INSERT INTO durable.approvers (instance_id, request_id, owner, stage, user_id, weight)
SELECT $1, $2, $3, a.* FROM unnest($11::integer[], $12::text[], $13::numeric[]) a
"""
_ITS = "instance_id = $1 AND request_id = $2"
_MOVE = f"""
WITH moved AS (
    UPDATE durable.approvals SET
        status = $3, stage = $4, abandoned = false,
        closed_at = CASE WHEN $3 <> 'open' THEN $5::timestamptz END
    WHERE id = $2
)
UPDATE durable.approvers SET pending = NOT pending
WHERE {_ITS} AND pending <> ($3 = 'open' AND stage = $4 AND approved IS NULL)
"""
_DECIDE = f"""
UPDATE durable.approvers SET approved = $5, pending = false
WHERE {_ITS} AND stage = $3 AND user_id = $4
"""
_DISMISS = f"""
WITH excluding AS (UPDATE durable.approvals SET excluded = $4 WHERE id = $2)
DELETE FROM durable.approvers WHERE {_ITS} AND stage = $3 AND approved IS NULL
"""
_APPOINT = """
INSERT INTO durable.approvers (instance_id, request_id, owner, stage, user_id, weight)
SELECT $1, $2, $3, $4, a.* FROM unnest($5::text[], $6::numeric[]) a
"""
_ABANDON = "UPDATE durable.approvals SET abandoned = true WHERE id = $1 AND status = 'cancelled'"
_RECORD = f"""
INSERT INTO durable.approval_trail (
    instance_id, request_id, number, owner, at, action, stage, user_id, comment, approvers)
SELECT $1, $2, coalesce(max(number), 0) + 1, $3, $4, $5, $6, $7, $8, $9
FROM durable.approval_trail WHERE {_ITS}
"""


@dataclass(frozen=True, slots=True)
class Question:
    """A request that is about to open."""

    instance_id: str
    owner: str
    node: str
    title: str | None
    data: Json
    stages: list[ApprovalStage]
    excluded: list[str]
    continue_on_rejection: bool
    expires_at: datetime | None


@dataclass(frozen=True, slots=True)
class Reading:
    """A request, with what only the engine needs of it, and the time at which it was read."""

    request: ApprovalRequest
    continue_on_rejection: bool
    excluded: list[str]
    abandoned: bool
    now: datetime


async def get(
    db: Database, request_id: str, owner: str = "", conn: "Connection | None" = None
) -> Reading | None:
    """Read a request. With an `owner`, one that is not theirs does not exist."""
    rows = await db.fetch(_GET, request_id, owner, conn=conn)
    return Reading(_request(db, rows[0]), *rows[0][-4:]) if rows else None


async def lock(db: Database, request_id: str, owner: str, conn: Connection) -> Reading | None:
    """Hold a request until the transaction ends, and read it."""
    # A statement that has waited for a lock sees other tables, and the time, as they were before.
    await db.fetch(_LOCK, request_id, owner, conn=conn)
    return await get(db, request_id, owner, conn)


async def pending(
    db: Database, user: str, owner: str, after: str | None, most: int
) -> list[ApprovalRequest]:
    """List the requests that a user may decide now, oldest first."""
    async with plans.afresh(db) as conn:
        rows = await db.fetch(_PENDING, user, owner, after, most, conn=conn)
    return [_request(db, row) for row in rows]


async def of_instance(
    db: Database, instance_id: str, after: str | None, most: int
) -> list[ApprovalRequest]:
    """List an instance's requests, oldest first."""
    return [_request(db, row) for row in await db.fetch(_OF_INSTANCE, instance_id, after, most)]


async def open_of(db: Database, instance_id: str, conn: Connection) -> list[str]:
    """Return the ids of an instance's open requests."""
    return [id for (id,) in await db.fetch(_OPEN_OF, instance_id, conn=conn)]


async def insert(db: Database, question: Question, conn: Connection) -> str:
    """Store a request, of which no one has been asked yet, and return its id."""
    id, q = new_instance_id(), question
    seats = [(n, approver) for n, stage in enumerate(q.stages, 1) for approver in stage.approvers]
    await db.fetch(
        _INSERT,
        q.instance_id,
        id,
        q.owner,
        q.node,
        q.expires_at,
        q.continue_on_rejection,
        payloads.encode([(stage.name, stage.rule, stage.quorum) for stage in q.stages]),
        q.excluded,
        db.seal(payloads.encode(q.title)),
        db.seal(payloads.encode(q.data)),
        [stage for stage, _ in seats],
        [approver.user for _, approver in seats],
        [approver.weight for _, approver in seats],
        conn=conn,
    )
    return id


async def move(
    db: Database,
    request: ApprovalRequest,
    status: ApprovalStatus,
    stage: int,
    now: datetime,
    conn: Connection,
) -> None:
    """Set a request's status and stage, and with them whose pending lists it is on."""
    await db.fetch(_MOVE, request.instance_id, request.id, status, stage, now, conn=conn)


async def decide(
    db: Database, request: ApprovalRequest, user: str, approve: bool, conn: Connection
) -> None:
    """Store a user's answer in the current stage."""
    key = (request.instance_id, request.id, request.stage, user)
    await db.fetch(_DECIDE, *key, approve, conn=conn)


async def replace_undecided(
    db: Database,
    request: ApprovalRequest,
    approvers: Sequence[Approver],
    excluded: Collection[str],
    conn: Connection,
) -> None:
    """Put these approvers in place of the current stage's undecided ones. `move` asks them."""
    key = (request.instance_id, request.id)
    users, weights = [a.user for a in approvers], [a.weight for a in approvers]
    await db.fetch(_DISMISS, *key, request.stage, list(excluded), conn=conn)
    await db.fetch(_APPOINT, *key, request.owner or "", request.stage, users, weights, conn=conn)


async def mark_abandoned(db: Database, request: ApprovalRequest, conn: Connection) -> None:
    """Note that the step has ended, if its request was cancelled."""
    await db.fetch(_ABANDON, request.id, conn=conn)


async def record(
    db: Database, request: ApprovalRequest, entry: AuditEntry, conn: Connection
) -> None:
    """Add to a request's trail."""
    key = (request.instance_id, request.id, request.owner or "")
    what = (
        entry.at,
        entry.action,
        entry.stage,
        entry.user,
        db.seal(payloads.encode(entry.comment)),
    )
    await db.fetch(_RECORD, *key, *what, entry.approvers, conn=conn)


def _request(db: Database, row: Row) -> ApprovalRequest:
    stages = [
        ApprovalStage(name, rule, None if quorum is None else Decimal(quorum), [])
        for name, rule, quorum in payloads.decode(row["stages"])
    ]
    for stage, user, weight, approved, _ in row["approvers"]:
        stages[stage - 1].approvers.append(Approver(user, weight, approved))
    trail = [
        AuditEntry(at, AuditAction(action), stage, user, payloads.decode(db.unseal(comment)), asked)
        for at, action, stage, user, comment, asked in row["trail"]
    ]
    return ApprovalRequest(
        id=row["id"],
        instance_id=row["instance_id"],
        definition=row["definition"],
        node=row["node"],
        owner=row["owner"] or None,
        subject=Subject.from_key(row["subject"]),
        started_by=row["started_by"],
        title=payloads.decode(db.unseal(row["title"])),
        data=payloads.decode(db.unseal(row["data"])),
        status=ApprovalStatus(row["status"]),
        created_at=row["created_at"],
        expires_at=row["expires_at"],
        closed_at=row["closed_at"],
        stage=row["stage"],
        stages=stages,
        approvers=[user for _, user, _, _, is_pending in row["approvers"] if is_pending],
        decisions=[
            Decision(e.user, e.action is AuditAction.APPROVED, e.comment, e.at, e.stage)
            for e in trail
            if e.user and e.action in (AuditAction.APPROVED, AuditAction.REJECTED)
        ],
        trail=trail,
    )
