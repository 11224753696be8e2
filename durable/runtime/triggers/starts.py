"""The service that starts the instances which events and slots are owed."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from durable.runtime.service import LOCKED_SECONDS, POLL_SECONDS
from durable.runtime.telemetry import tracing
from durable.runtime.telemetry.logs import Private
from durable.runtime.triggers.judging import Judge, Verdict
from durable.runtime.triggers.vetting import HOLD, Candidate, Vetter
from durable.store import events, starts
from durable.store.database import Connection, Database
from durable.store.hints import Hint
from durable.store.starts import Start, Terms
from durable.store.triggers import due, pending, refusals
from durable.store.triggers.pending import Pending, Taken

if TYPE_CHECKING:
    from durable.runtime.engine import Engine

log = logging.getLogger("durable.worker")

_BATCH = 500
_BATCH_BYTES = 4 * 2**20


async def start_pending(engine: "Engine") -> float:
    """Do one batch of the starts that are due, and return the seconds to rest."""
    db, registry = engine.db, engine.app.registry
    lanes = due.lanes_of(registry.subjects)
    if (seconds := await due.seconds_to_start(db, lanes)) > 0:
        return min(seconds, POLL_SECONDS)
    batch = await pending.take(db, lanes, _BATCH, _BATCH_BYTES, HOLD)
    if not batch:
        await refusals.expire(db)
        return LOCKED_SECONDS
    vetter = Vetter(db, registry, engine.once_db.lend)
    verdicts = await Judge(db, engine.programs, registry, vetter).judge(batch)

    async with db.transaction() as conn:
        ours = await pending.fence(db, conn, [taken.id for taken in batch])
        verdicts = [verdict for verdict in verdicts if verdict.taken.id in ours]
        owners = {
            v.taken.row.event_id: v.owner for v in verdicts if v.taken.row.event_id and v.owner
        }
        await events.give_owners(db, conn, owners)
        overtaken = await _create(db, conn, verdicts)
        await pending.add(db, conn, [*overtaken, *(row for v in verdicts for row in v.later)])
        await refusals.add(db, conn, [refusal for v in verdicts for refusal, _ in v.refusals])

    for verdict in verdicts:
        for refusal, reason in verdict.refusals:
            source = _source(verdict.taken)
            log.warning('%s did not start "%s". %s', source, refusal.definition, Private(reason))
    if owners:
        engine.hint(Hint.EVENTS)
    for hint in {candidate.hint for verdict in verdicts for candidate, _ in verdict.starts}:
        engine.hint(hint)
    return 0


async def _create(db: Database, conn: Connection, verdicts: Sequence[Verdict]) -> list[Pending]:
    """Create the instances, and return the rows of those that a publish or a retire overtook."""
    groups: dict[tuple[Terms, int], list[tuple[Taken, Candidate, Pending]]] = defaultdict(list)
    for verdict in verdicts:
        taken = verdict.taken
        for candidate, row in verdict.starts:
            terms = Terms(candidate.owner, taken.definition_owner, candidate.version.definition)
            groups[terms, candidate.version.id].append((taken, candidate, row))

    consumed: dict[str, int] = {}
    overtaken = []
    for (terms, version_id), group in groups.items():
        new = [_start(taken, candidate) for taken, candidate, _ in group]
        created = set(await starts.insert(db, terms, version_id, new, conn))
        for start, (_, _, row) in zip(new, group, strict=True):
            if start.id not in created:
                if not (start.key and await starts.find_by_key(db, terms, start.key, conn)):
                    overtaken.append(row)
            elif row.event_id:
                consumed[start.id] = row.event_id
    await pending.consume(db, conn, consumed)
    return overtaken


def _start(taken: Taken, candidate: Candidate) -> Start:
    event = taken.event
    with tracing.under(event.trace if event else None):
        start = candidate.row(taken.start_key)
    start.since = taken.row.happened_at if event else None
    return start


def _source(taken: Taken) -> str:
    event, row = taken.event, taken.row
    what = f'The event "{event.name}"' if event else "The slot"
    subject, owner = (event.subject, event.owner) if event else (row.series, taken.definition_owner)
    about = f" about {subject}" if subject else ""
    whose = f' of the owner "{owner}"' if owner else ""
    return f"{what}{whose}{about} at {row.happened_at.isoformat(timespec='seconds')}"
