"""The services that prune: old events always, and ended instances if they are not all retained."""

from datetime import timedelta
from functools import partial

from durable.runtime.engine import Engine
from durable.runtime.expiring import expire_events
from durable.runtime.operations.pruning import Pruner
from durable.runtime.operations.retention import Ages
from durable.runtime.service import Service
from durable.runtime.sweeps import sweep
from durable.store.hints import Hint

_EVENTS_EVERY = timedelta(hours=1)
_INSTANCES_AT_MOST_EVERY = timedelta(seconds=1)
_INSTANCES_AT_LEAST_EVERY = timedelta(minutes=5)


def services(engine: Engine, retain: Ages | None) -> dict[Hint, Service]:
    """Return them by the hint that wakes each."""
    db = engine.db
    events = partial(sweep, db, "events", _EVENTS_EVERY, partial(expire_events, db, engine.app))
    found = {Hint.OLD_EVENTS: Service("event expiry", events)}
    if retain:
        # What a sweep has left behind depends on its ages, so other ages have their own.
        name = " ".join(f"{outcome}={age.total_seconds():.0f}" for outcome, age in retain.items())
        tenth = min(retain.values()) / 10
        every = min(max(tenth, _INSTANCES_AT_MOST_EVERY), _INSTANCES_AT_LEAST_EVERY)
        instances = partial(
            sweep, db, name, every, lambda now, after: Pruner(db, retain, now).stretches(after)
        )
        found[Hint.OLD_INSTANCES] = Service("retention", instances)
    return found
