"""The one fenced commit: every change to a live instance goes through this statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cache

from durable import payloads
from durable.machine.records import Ending
from durable.store import hints
from durable.store.database import Connection, Database
from durable.store.hints import Rider
from durable.store.outbox import Notice
from durable.store.waits import WaitRow

# Every data-changing part runs whether or not the fence matched, so each is driven by `fenced`.
_COMMIT = """
WITH fenced AS MATERIALIZED (
    SELECT b.*, q.owner, q.mail AS current_mail
    FROM {rows} AS b ({names}, position)
    CROSS JOIN LATERAL (
        SELECT owner, mail FROM durable.queue
        WHERE instance_id = b.id AND epoch = b.epoch AND seq = b.seq
          AND mail = coalesce(b.mail, mail)
        FOR UPDATE SKIP LOCKED
    ) q
), {parts}
SELECT durable.now(), array_agg(position), array_agg(current_mail), {carried} FROM fenced
"""
_APPEND = """
appended AS (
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
)"""
_END = """
dequeued AS (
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
)"""
_WAIT = """
old_waits AS (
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
)"""
_ATTACH = """
notices AS (
    INSERT INTO durable.outbox (instance_id, topic, payload)
    SELECT f.id, n.*
    FROM fenced f, json_to_recordset(f.notices::json) AS n (topic text, payload text)
    WHERE f.notices IS NOT NULL
), snapshot AS (
    INSERT INTO durable.snapshots (instance_id, seq, state)
    SELECT id, new_seq, snapshot FROM fenced WHERE snapshot IS NOT NULL
    ON CONFLICT (instance_id) DO UPDATE SET seq = excluded.seq, state = excluded.state
)"""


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
    rider: Rider | None = None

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
    parts, columns = _compose(db, batch, rich)
    rider, alone = next((c.rider for c in rich if c.rider), None), len(batch) == 1
    values = [c[0] if c else None for c in columns.values()] if alone else columns.values()
    statement = _statement(tuple(parts), tuple(columns), alone)
    ((now, positions, mails, _),) = await hints.fetch_carrying(
        db, rider, statement, *values, conn=conn
    )
    counters: list[int | None] = [None] * len(commits)
    if positions:
        for position, mail in zip(positions, mails, strict=True):
            counters[order[position - 1]] = mail
    return now, counters


def _compose(
    db: Database, batch: Sequence[Commit], rich: Sequence[Commit]
) -> tuple[list[str], dict[str, Sequence[object]]]:
    """Return the parts of the statement that a batch needs, and their columns by name and type.

    PostgreSQL sets up every part that it is sent, which for a small batch is most of the cost.
    """
    parts, seal_all = [_APPEND], db.sealer.seal_all
    columns: dict[str, Sequence[object]] = {
        "id uuid": [c.id for c in batch],
        "epoch bigint": [c.epoch for c in batch],
        "seq integer": [c.seq for c in batch],
        "new_seq integer": [c.new_seq for c in batch],
        "events text": seal_all([c.events for c in batch]),
        "node text": [c.node for c in batch],
        "waiting boolean": [c.waiting for c in rich],
        "move text": [None if c.move is Move.KEEP else c.move for c in rich],
        "mail integer": [c.mail for c in rich],
        "step_type text": [c.step_type for c in rich],
    }
    if any(c.move is Move.END for c in rich):
        endings = [c.ending for c in rich]
        encoded = [payloads.encode(e) if e else None for e in endings]
        parts.append(_END)
        columns |= {
            "status text": [e and e.status for e in endings],
            "failure_code text": [e and e.failure and e.failure.code for e in endings],
            "ending text": seal_all(encoded),
            "ending_bytes integer": [text and len(text) for text in encoded],
            "undoable boolean": [c.undoable for c in rich],
        }
    if any(c.waits is not None or c.consumed for c in rich):
        parts.append(_WAIT)
        columns |= {
            "waits text": [None if c.waits is None else payloads.encode(c.waits) for c in rich],
            "consumed bigint": [c.consumed for c in rich],
        }
    if any(c.snapshot or c.notices for c in rich):
        parts.append(_ATTACH)
        columns |= {
            "snapshot text": seal_all([c.snapshot for c in rich]),
            "notices text": [_encode_notices(db, c.notices) if c.notices else None for c in rich],
        }
    return parts, columns


@cache
def _statement(parts: tuple[str, ...], columns: tuple[str, ...], alone: bool) -> str:
    """Write the statement. A commit that goes `alone` is sent as plain values, not as arrays."""
    names, types = zip(*map(str.split, columns), strict=True)
    values = [f"${number}::{type}" for number, type in enumerate(types, 1)]
    arrays = [f"{value}[]" for value in values]
    return _COMMIT.format(
        rows=f"(SELECT {', '.join(values)}, 1)"
        if alone
        else f"unnest({', '.join(arrays)}) WITH ORDINALITY",
        names=", ".join(names),
        parts=",".join(parts),
        carried=hints.CARRIED,
    )


def _encode_notices(db: Database, notices: Sequence[Notice]) -> str:
    return payloads.encode([Notice(notice.topic, db.seal(notice.payload)) for notice in notices])
