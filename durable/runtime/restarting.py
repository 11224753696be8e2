"""Carrying out `end.restart`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from durable.errors import InvalidInput
from durable.graph.failures import FailureCode
from durable.machine import events
from durable.machine.records import Failure
from durable.payloads import Json
from durable.runtime.outages import persist
from durable.runtime.starting import check_start
from durable.store import definitions, restarts
from durable.store.markers import Fence

if TYPE_CHECKING:
    from durable.runtime.run import Run


async def restart(run: "Run", input: Json, mail: int) -> events.StepFailed | None:
    """Start over on the current version, unless mail has come. Returns the report of a refusal.

    An instance whose definition has been retired goes on with the version that it has.
    """
    engine, state, key = run.engine, run.state, run.version.definition
    current = await persist(
        partial(definitions.current_version, engine.db, state.owner or "", key, None)
    )
    version = await persist(partial(engine.programs.get, current or run.version.id))
    now = engine.clock.now()
    try:
        check_start(version, state.subject, state.by)
        version.check_input(input)
    except InvalidInput as error:
        message = f'Cannot restart on version {version.number} of "{key}". {error}'
        return events.StepFailed(now, state.node, now, Failure(FailureCode.START_REFUSED, message))
    count = state.origin.restarts + 1
    origin = replace(state.origin, at=now, since=state.hears_since, restarts=count)
    fence = Fence(run.id, run.epoch, run.seq)
    begin = partial(restarts.restart, engine.db, fence, mail, version.id, origin, input)
    if await persist(begin) and run.observer:
        run.observer.restarted(state, now)
    return None
