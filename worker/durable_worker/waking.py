"""The timer service and event delivery: they wake instances, and workers then claim them."""

from durable.runtime.engine import Engine
from durable.runtime.service import LOCKED_SECONDS, POLL_SECONDS
from durable.store import events, waits
from durable.store.hints import Hint

_BATCH = 1_000


async def fire_timers(engine: Engine) -> float:
    """Wake the instances whose time has come, and return the seconds until the next."""
    return _rest_after(await waits.fire_due(engine.db, _BATCH, engine.bloat.fronts.due_at), engine)


async def deliver_events(engine: Engine) -> float:
    """Wake the instances that new events are for."""
    sweep = await events.deliver(engine.db, _BATCH, engine.bloat.fronts.event_id)
    return _rest_after(sweep, engine)


def _rest_after(sweep: waits.Sweep, engine: Engine) -> float:
    if sweep.woken:
        engine.hint(Hint.WORK)
    if sweep.skipped:
        return LOCKED_SECONDS
    if sweep.found == _BATCH:
        return 0
    return min(POLL_SECONDS, sweep.next_in or POLL_SECONDS)
