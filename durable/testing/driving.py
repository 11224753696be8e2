"""Doing a worker's work one thing at a time, and moving the clock from deadline to deadline."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta

from durable.runtime.jitter import steady
from durable.steps.builtin import BUILT_IN
from durable.steps.subjects import subject_lane
from durable.store import agenda, clock, quotas
from durable.testing.crashes import Crashes
from durable.testing.engine import DrivenEngine
from durable.testing.stubs import Stub
from durable.testing.turns import Turn, inner_turn
from durable.testing.watching import Watcher

_BATCH = 1_000


class Driver:
    """Drives an engine that is running."""

    def __init__(self, engine: DrivenEngine, stubs: Mapping[str, Stub], crashes: Crashes) -> None:
        self.engine = engine
        self._stubs = stubs
        self._watcher = Watcher(engine, crashes)
        self._outermost = Turn()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Hold this while calling the other methods."""
        turn, engine = inner_turn.get() or self._outermost, self.engine
        async with turn.lock:
            if turn.running:  # The caller before was cancelled.
                await asyncio.wait([turn.running])
            step_types = {**BUILT_IN, **engine.app.step_types, **self._stubs}
            await engine.serve(
                {key: self._watcher.watched(each) for key, each in step_types.items()}
            )
            token = steady.set(True)
            try:
                yield
            finally:
                steady.reset(token)

    async def _settle(self) -> timedelta | None:
        """Do all that is due, and return how long it is until something more will be."""
        engine, before = self.engine, None
        while True:
            todo = await agenda.read(engine.db, engine.app.registry.subjects, engine.topics)
            engine.clock.observe(todo.now, 0)
            engine.stirred = False
            due = [service for hint, service in engine.services.items() if todo.is_due(hint)]
            for service in due:
                if await service.one_pass() == 0:
                    engine.stirred = True
            await self._run_ready()
            # Work that is still due after a pass that did nothing is locked by the test itself.
            if not engine.stirred and (not due or todo == before):
                waits = [instant - todo.now for instant in todo.later()] + await self._rate_waits()
                return min(waits, default=None)
            before = todo

    async def pass_time(self, left: timedelta | None) -> AsyncGenerator[None]:
        """Go from each deadline to the next, and yield whenever all that is due has been done.

        With no time given, it ends when nothing more will ever be due. Only its own skips are taken
        from `left`: each event moves the clock by a microsecond too, and counting those could leave
        a deadline just out of reach.
        """
        while True:
            until_next = await self._settle()
            yield
            if left == timedelta() or (left is None and until_next is None):
                return
            by = min(wait for wait in (until_next, left) if wait is not None)
            left = None if left is None else left - by
            await clock.skip(self.engine.db, by)

    async def _run_ready(self) -> None:
        """Run one batch of the instances that are ready, passing over lanes that are at a limit."""
        engine = self.engine
        lanes = {"", *engine.step_types, *map(subject_lane, engine.app.registry.subjects)}
        while True:
            were_open = set(lanes)
            for instance_id, lane in await agenda.ready(engine.db, list(lanes), _BATCH):
                if lane in lanes and (task := await engine.claim_one(instance_id)):
                    await self._see_out(task)
                elif lane in engine.limited:
                    lanes.discard(lane)
            if lanes == were_open:
                return

    async def _see_out(self, task: asyncio.Task[None]) -> None:
        turn = inner_turn.get() or self._outermost
        turn.running = task
        await asyncio.wait([task])
        self.engine.stirred = True
        if self._watcher.failed_assertions and turn is self._outermost:
            raise self._watcher.failed_assertions.pop(0)

    async def _rate_waits(self) -> list[timedelta]:
        engine = self.engine
        held = await quotas.wanted(engine.db, engine.limited) if engine.limited else []
        rations = [await engine.claim_limited(key, 0, "") for key in held]
        return [timedelta(seconds=ration.more_in) for ration in rations if ration.more_in]
