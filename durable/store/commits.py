"""The one fenced commit: every change to a live instance goes through this statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from durable import payloads
from durable.machine.records import Ending
from durable.store.database import Connection, Database
from durable.store.outbox import Notice
from durable.store.waits import WaitRow

# Every data-changing part runs whether or not the fence matched, so each is driven by `fenced`.
_COMMIT = """
WITH fenced AS MATERIALIZED (
    SELECT b.*, q.owner, q.mail AS current_mail
    FROM unnest(
        $1::uuid[], $2::bigint[], $3::integer[], $4::integer[], $5::text[], $6::text[],
        $7::boolean[], $8::text[], $9::integer[], $10::text[], $11::text[], $12::bigint[],
        $13::text[], $14::text[], $15::text[], $16::text[], $17::text[], $18::boolean[],
        $19::integer[]
    ) WITH ORDINALITY AS b (
        id, epoch, seq, new_seq, events, node, waiting, move, mail, step_type, waits, consumed,
        snapshot, status, failure_code, ending, notices, undoable, ending_bytes, position)
    CROSS JOIN LATERAL (
        SELECT owner, mail FROM durable.queue
        WHERE instance_id = b.id AND epoch = b.epoch AND seq = b.seq
          AND mail = coalesce(b.mail, mail)
        FOR UPDATE SKIP LOCKED
    ) q
), appended AS (
    INSERT INTO durable.history (instance_id, seq, events)
    SELECT id, seq, events FROM fenced WHERE events IS NOT NULL
), moved AS (
    UPDATE durable.queue q SET
        seq = f.new_seq, node = f.node, waiting = f.waiting IS TRUE OR q.gated,
        orphaned = false,
        started = q.started OR f.move IS NOT NULL,
        step_type = coalesce(f.step_type, q.step_type),
        worker_id = CASE WHEN f.move IS NULL THEN q.worker_id END,
        epoch = CASE WHEN f.move IS NULL THEN q.epoch ELSE nextval('durable.epochs') END,
        ready_at = CASE WHEN f.move = 'requeue' AND NOT q.gated THEN durable.now() END
    FROM fenced f WHERE f.move IS DISTINCT FROM 'end' AND q.instance_id = ANY(ARRAY[f.id])
), dequeued AS (
    DELETE FROM durable.queue
    WHERE instance_id = ANY(ARRAY(SELECT id FROM fenced WHERE move = 'end'))
), ended AS (
    UPDATE durable.instances i SET
        status = f.status, node = f.node, failure_code = f.failure_code, ending = f.ending,
        undoable = f.undoable, last_seq = f.new_seq, ended_at = durable.now()
    FROM fenced f WHERE f.move = 'end' AND i.id = ANY(ARRAY[f.id])
    RETURNING i.id, i.parent_id, i.fan_id, i.position, i.slot, f.status, f.ending_bytes
), told AS (
    -- The 200 are for what surrounds the output, so that the count is never too high.
    INSERT INTO durable.fan_words (instance_id, fan_id, position, word, result_bytes)
    SELECT parent_id, fan_id, position, status, greatest(ending_bytes - 200, 0)
    FROM ended WHERE fan_id IS NOT NULL
), vacated AS (
    INSERT INTO durable.admissions (instance_id, due_at, leaving, slot)
    SELECT id, durable.now(), true, slot FROM ended WHERE slot IS NOT NULL
), notices AS (
    INSERT INTO durable.outbox (instance_id, topic, payload)
    SELECT f.id, n.*
    FROM fenced f, json_to_recordset(f.notices::json) AS n (topic text, payload text)
    WHERE f.notices IS NOT NULL
), old_waits AS (
    DELETE FROM durable.waits
    WHERE instance_id = ANY(ARRAY(SELECT id FROM fenced WHERE waits IS NOT NULL))
), new_waits AS (
    INSERT INTO durable.waits (instance_id, owner, kind, due_at, any_worker, event, address)
    SELECT f.id, f.owner, w.* FROM fenced f, json_to_recordset(f.waits::json)
        AS w (kind text, due_at timestamptz, any_worker boolean, event text, address text)
    WHERE f.waits <> '[]'
), consumed AS (
    INSERT INTO durable.consumptions (instance_id, event_id)
    SELECT id, consumed FROM fenced WHERE consumed IS NOT NULL
), spent AS (
    -- So that the looks of a long loop need not read past every signal that it has ever had.
    UPDATE durable.events e SET spent = true FROM fenced f
    WHERE f.consumed IS NOT NULL AND e.id = ANY(ARRAY[f.consumed])
      AND e.instance_id::text = f.id::text
), snapshot AS (
    INSERT INTO durable.snapshots (instance_id, seq, state)
    SELECT id, new_seq, snapshot FROM fenced WHERE snapshot IS NOT NULL
    ON CONFLICT (instance_id) DO UPDATE SET seq = excluded.seq, state = excluded.state
)
SELECT durable.now(), array_agg(position), array_agg(current_mail) FROM fenced
"""


class Move(StrEnum):
    """What becomes of the lease."""

    KEEP = "keep"
    REQUEUE = "requeue"
    SLEEP = "sleep"
    END = "end"


@dataclass(slots=True)
class Commit:
    """One instance's share of a commit. It applies only at this `epoch` and `seq`."""

    id: str
    epoch: int
    seq: int
    new_seq: int
    events: str | None
    node: str | None
    waiting: bool = False
    move: Move = Move.KEEP
    mail: int | None = None
    """If given, the commit applies only while the instance's counter still has this value."""
    step_type: str | None = None
    waits: Sequence[WaitRow] | None = None
    """If given, these replace the instance's wait rows."""
    consumed: int | None = None
    snapshot: str | None = None
    ending: Ending | None = None
    undoable: bool = False
    notices: Sequence[Notice] = ()

    def is_plain(self) -> bool:
        """Say whether it only appends events, as a step's commit usually does."""
        return (
            self.move is Move.KEEP
            and self.waits is None
            and self.step_type is None
            and not (self.waiting or self.consumed or self.snapshot or self.notices)
        )


async def commit(
    db: Database, commits: Sequence[Commit], conn: "Connection | None" = None
) -> tuple[datetime, list[int | None]]:
    """Apply a batch. Returns the database's time, and each instance's mail counter.

    That is None if its fence has moved, mail has arrived, or its row is locked just now.
    """
    # Sending an array costs by the element, and `unnest` pads a short one with nulls. So the plain
    # commits go last, and the columns that they do not use stop before them.
    plain = [c.is_plain() for c in commits]
    order = sorted(range(len(commits)), key=plain.__getitem__)
    batch = [commits[index] for index in order]
    rich = batch[: plain.count(False)]
    endings, seal_all = [c.ending for c in rich], db.sealer.seal_all
    encoded = [payloads.encode(e) if e else None for e in endings]
    ((now, positions, mails),) = await db.fetch(
        _COMMIT,
        [c.id for c in batch],
        [c.epoch for c in batch],
        [c.seq for c in batch],
        [c.new_seq for c in batch],
        seal_all([c.events for c in batch]),
        [c.node for c in batch],
        [c.waiting for c in rich],
        [None if c.move is Move.KEEP else c.move for c in rich],
        [c.mail for c in rich],
        [c.step_type for c in rich],
        [None if c.waits is None else payloads.encode(c.waits) for c in rich],
        [c.consumed for c in rich],
        seal_all([c.snapshot for c in rich]),
        [e and e.status for e in endings],
        [e and e.failure and e.failure.code for e in endings],
        seal_all(encoded),
        [_encode_notices(db, c.notices) if c.notices else None for c in rich],
        [c.undoable for c in rich],
        [text and len(text) for text in encoded],
        conn=conn,
    )
    counters: list[int | None] = [None] * len(commits)
    if positions:
        for position, mail in zip(positions, mails, strict=True):
            counters[order[position - 1]] = mail
    return now, counters


def _encode_notices(db: Database, notices: Sequence[Notice]) -> str:
    return payloads.encode([Notice(notice.topic, db.seal(notice.payload)) for notice in notices])
