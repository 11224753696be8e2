"""The admission service: it lets delayed instances begin, and hands out concurrency slots."""

from collections import defaultdict
from typing import TYPE_CHECKING

from durable.machine import slots
from durable.machine.slots import Contender, Rulings
from durable.runtime.service import LOCKED_SECONDS, POLL_SECONDS
from durable.store import admissions, queue
from durable.store.admissions import Admission
from durable.store.database import Connection, Database
from durable.store.hints import Hint
from durable.store.queue import Cancellation

if TYPE_CHECKING:
    from durable.runtime.engine import Engine

_BATCH = 1_000
_SKIPPED = Cancellation("Skipped, because settings.concurrency was at its limit.")
_REPLACED = Cancellation("Replaced by a newer instance, under settings.concurrency.")


async def admit(engine: "Engine") -> float:
    """Open the gates that are due, and return the seconds until the next look."""
    db = engine.db
    next_in = await admissions.next_in(db)
    if next_in is None or next_in > 0:
        return min(POLL_SECONDS, next_in or POLL_SECONDS)
    async with db.transaction() as conn:
        due = await admissions.take(db, _BATCH, conn)
        rulings, holders = await _rule(db, [each for each in due if each.slot], conn)
        admitted = [each.instance_id for each in due if each.gated and not each.slot]
        admitted += rulings.granted
        if cancelled := rulings.skipped + rulings.replaced:
            await queue.lock_all(db, admitted + cancelled, conn)
            await admissions.leave(db, [id for id in cancelled if id not in holders], conn)
        await admissions.admit(db, admitted, conn)
        for ids, why in ((rulings.skipped, _SKIPPED), (rulings.replaced, _REPLACED)):
            if ids:
                await queue.request_cancel(db, ids, why, conn)
    engine.hint(Hint.WORK)
    if rulings.replaced:
        engine.hint(Hint.HELD)
    return 0 if len(due) == _BATCH else LOCKED_SECONDS


async def _rule(db: Database, due: list[Admission], conn: Connection) -> tuple[Rulings, set[str]]:
    """Return what becomes of those first in line, and which of them hold a slot already."""
    rulings = Rulings()
    if not due:
        return rulings, set()
    new = {a.instance_id: a.slot for a in due if a.slot and a.gated and not a.leaving}
    await admissions.leave(db, [each.instance_id for each in due if each.leaving], conn)
    await admissions.enter(db, new, conn)

    # Enough of each line for those who hold a slot, those who replace them, and the newcomers.
    reach: dict[str, int] = {}
    for slot in filter(None, (each.slot for each in due)):
        reach[slot.key] = max(reach.get(slot.key, 0), 2 * slot.most) + 1
    lines = defaultdict(list)
    for id, slot, granted in await admissions.first_in_line(db, reach, conn):
        lines[slot.key].append(Contender(id, slot, granted, new=id in new))
    for contenders in lines.values():
        slots.rule(contenders, rulings)
    return rulings, {c.id for line in lines.values() for c in line if c.granted}
