"""Squaring what runs in a process with what the database says that it holds."""

import logging
from collections.abc import Collection, Container
from time import monotonic
from typing import TYPE_CHECKING

from durable.runtime.run import Run
from durable.store import leases, queue
from durable.store.hints import Hint

if TYPE_CHECKING:
    from durable.runtime.engine import Engine

log = logging.getLogger("durable.worker")

_EVERY_SECONDS = 1
_STRAY_SECONDS = 2  # Longer than any claim takes to come back and begin.


class Upkeep:
    """Tells runs of cancels and takeovers, hands back strays, and takes back dead workers' work.

    A stray is held in this process's name with nothing running it, as after a lost reply.
    """

    def __init__(
        self, engine: "Engine", runs: Collection[Run], begun: Container[tuple[str, int]]
    ) -> None:
        self._engine = engine
        self._runs = runs
        self._begun = begun
        self._strays: dict[tuple[str, int], float] = {}

    async def one_pass(self) -> float:
        """Do it all once, and return the seconds to rest."""
        engine, runs = self._engine, list(self._runs)
        held = await queue.held_by(engine.db, engine.id)
        for run in runs:
            run.learn(held.get(run.id))
            if run.cancellation or not run.held:
                run.nudge()

        now = monotonic()
        idle = [(h.id, h.epoch) for h in held.values() if (h.id, h.epoch) not in self._begun]
        self._strays = {key: self._strays.get(key, now) for key in idle}
        if old := [held[id] for (id, _), at in self._strays.items() if now - at > _STRAY_SECONDS]:
            await queue.give_back(engine.db, old)
            engine.hint(Hint.WORK)

        if reclaimed := await leases.reap(engine.db, engine.heartbeat.connected_for):
            log.warning("Took back what a worker held when its lease lapsed: %d in all.", reclaimed)
            engine.hint(Hint.WORK)
        return _EVERY_SECONDS
