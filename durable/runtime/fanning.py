"""The fan service: it starts, cancels and recalls children, and wakes their parents."""

from collections import defaultdict
from typing import TYPE_CHECKING

from durable.machine import fans as rules
from durable.machine.fans import FanStage, Orders
from durable.machine.reopening import PARENT_STOPPED
from durable.runtime.service import LOCKED_SECONDS, POLL_SECONDS
from durable.store import fans, queue
from durable.store.database import Connection, Database
from durable.store.fans import StoredFan
from durable.store.hints import Hint
from durable.store.queue import Cancellation

if TYPE_CHECKING:
    from durable.runtime.engine import Engine

_WORDS = 1_000
_NOT_NEEDED = Cancellation(PARENT_STOPPED)


async def advance_fans(engine: "Engine") -> float:
    """Act on what fans have been told, and return the seconds until the next look."""
    db, host = engine.db, engine.id if engine.lingers else None
    told = await fans.told(db, host, _WORDS)
    if not told:
        return POLL_SECONDS
    async with db.transaction() as conn:
        taken = await fans.take(db, told, conn)
        by_id = {stored.id: stored.fan for stored in taken}
        orders: dict[int, Orders] = defaultdict(Orders)
        words = await fans.take_words(db, taken, conn)
        for fan_id, word, position, size in words:
            rules.hear(by_id[fan_id], word, position, size, orders[fan_id])

        moved: list[str] = []
        unwanted: list[str] = []
        starting: list[tuple[StoredFan, int]] = []
        heard = [stored for stored in taken if stored.id in orders]
        for stored in heard:
            fan, order = stored.fan, orders[stored.id]
            if order.retry:
                moved += await _retry(db, stored, conn)
            if order.cancel and fan.live:
                unwanted += await fans.live_children(db, stored.id, conn)
            rules.close_if_drained(fan)
            if fan.stage is FanStage.UNDOING and fan.room:
                moved += await _recall(db, stored, conn)
            starting += ((stored, position) for position in rules.to_start(fan))
            rules.settle_if_idle(fan)
        if unwanted:  # Those of all the fans in one statement, which locks them in order.
            await queue.request_cancel(db, unwanted, _NOT_NEEDED, conn)
        if starting:
            moved += await fans.start_items(db, starting, host, conn)
        settled = [s.parent_id for s in heard if s.fan.stage is FanStage.SETTLED]
        await fans.save(db, heard, settled, conn)

    if moved or unwanted:
        engine.on_children(list(dict.fromkeys(moved + unwanted)))
    if unwanted:
        engine.hint(Hint.HELD)
    if settled:
        engine.hint(Hint.EVENTS)
    return 0 if len(words) >= _WORDS else LOCKED_SECONDS


async def _retry(db: Database, stored: StoredFan, conn: Connection) -> list[str]:
    """Make the children live again that failed or were cancelled, and return them."""
    reopened = await queue.reopen(db, await fans.unfinished_children(db, stored.id, conn), conn)
    stored.fan.live += len(reopened)
    return list(reopened)


async def _recall(db: Database, stored: StoredFan, conn: Connection) -> list[str]:
    """Have the next ended children compensate what they did, and return them."""
    fan = stored.fan
    found = await fans.undoable_children(db, stored.id, fan.undo_below, fan.spared, fan.room, conn)
    if not found:
        return []
    recalled = await queue.reopen(db, [id for id, _ in found], conn, _NOT_NEEDED)
    fan.live, fan.undo_below = fan.live + len(recalled), found[-1][1]
    return list(recalled)
