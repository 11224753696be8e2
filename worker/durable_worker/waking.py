"""The timer service and event delivery: they wake instances, and workers then claim them."""

from functools import partial

from durable.runtime.engine import Engine
from durable.runtime.service import LOCKED_SECONDS, POLL_SECONDS, Service
from durable.runtime.triggers.scheduling import fire_slots
from durable.runtime.triggers.starts import start_pending
from durable.store import events, waits
from durable.store.hints import Hint

_BATCH = 1_000


def services(engine: Engine) -> dict[Hint, Service]:
    """Return the services of the role `timers`, by the hint that wakes each."""
    return {
        Hint.TIMERS: Service("timer", partial(fire_timers, engine)),
        Hint.EVENTS: Service("event", partial(deliver_events, engine)),
        Hint.TRIGGERS: Service("trigger", partial(start_pending, engine)),
        Hint.SLOTS: Service("schedule", partial(fire_slots, engine)),
    }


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
