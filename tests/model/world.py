"""Two real engines on the real store, which do nothing until a move lets one thing happen.

Every run stops at a gate before each commit, and before, inside and after its handler's `once`.
A worker whose lease is taken is not told, and goes on from its gates whenever a move opens one.
"""

import asyncio
import logging
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from durable import App, Client, DatabaseUnavailable, InstanceEnded, LeaseLost, NotForkable
from durable.steps.context import host_of
from durable.store import agenda, clock, leases
from durable.store.hints import Hint
from durable.store.location import locate
from durable.testing.engine import DrivenEngine
from durable_worker import waking
from tests.support import generated

log = logging.getLogger("durable.worker")

MOST_INSIDE_ONCE = 4  # Each holds one of its engine's connections.


@dataclass(eq=False)
class Gate:
    run: tuple[str, int]
    point: str
    key: str | None
    opened: asyncio.Future = field(default_factory=asyncio.Future)


class SteppedEngine(DrivenEngine):
    def _in_background(self):
        return []


class World:
    def __init__(self, db, schema):
        self.db = db
        self.schema = schema
        self.app = self._gated_app()
        self.gates = []
        self.revoked = set()
        """Pairs of instance and epoch whose lease has been taken."""
        self.breaches = []
        self.keys = {}
        self.signals = []
        self.cancelled = set()
        self.roots = []

    @asynccontextmanager
    async def running(self, url):
        async with AsyncExitStack() as stack:
            self.client = await stack.enter_async_context(
                Client(url, app=self.app, schema=self.schema)
            )
            self.store = await self.client._session.ready()
            await clock.install(self.store, datetime(2030, 1, 1, tzinfo=UTC))
            await self.db.execute("CREATE TABLE ledger (key text)")
            self.engines = []
            for _ in range(2):
                engine = SteppedEngine(
                    self.app, locate(url, self.schema), self.client, remote_webhooks=False
                )
                self._gate_commits(engine)
                stack.callback(log.removeFilter, self._note_error)
                log.addFilter(self._note_error)
                await stack.enter_async_context(engine.running(waking.services(engine), grace=0))
                stack.callback(self._abort, engine)
                self.engines.append(engine)
            yield self

    def _note_error(self, record):
        if record.levelno >= logging.ERROR:
            self.breaches.append(record.getMessage())
        return True

    def _abort(self, engine):
        for task in engine._tasks.values():
            task.cancel()

    # Gates.

    async def _stop(self, run, point, key=None):
        gate = Gate(run, point, key)
        self.gates.append(gate)
        try:
            return await gate.opened
        finally:
            with suppress(ValueError):
                self.gates.remove(gate)

    def _fenced(self, run, what):
        if run in self.revoked:
            self.breaches.append(f"{what} was recorded after its lease was lost")

    def _gate_commits(self, engine):
        commit, send = engine.committer.commit, engine.committer._commits._send
        losing = set()

        async def gated(each, worked):
            run = each.id, each.epoch
            if await self._stop(run, "commit"):
                losing.add(run)
            if isinstance(answer := await commit(each, worked), int):
                self._fenced(run, "A commit")
            return answer

        async def lossy(batch):
            answers = await send(batch)
            if lost := losing & {(each.id, each.epoch) for each in batch}:
                losing.difference_update(lost)
                raise DatabaseUnavailable("The reply was lost.")
            return answers

        engine.committer.commit, engine.committer._commits._send = gated, lossy

    def _gated_app(self):
        plain, app = App(), App()
        generated.register(plain)
        app.notifier(plain.registry.notifier)
        for key, step_type in plain.step_types.items():
            app.step(key, outcomes=step_type.options.outcomes)(self._gated(step_type))
        return app

    def _gated(self, step_type):
        async def handler(ctx, config: dict):
            live = host_of(ctx)._run
            run, key = (live.id, live.epoch), ctx.idempotency_key
            visit = live.id, ctx.node, ctx.visit, live.state.work.label
            if (
                self.keys.setdefault(key, visit) != visit
                or list(self.keys.values()).count(visit) > 1
            ):
                self.breaches.append(f"The key {key} is not its visit's alone")
            if live._journal.events:
                self.breaches.append("A handler began before the last result was durable")
            wrote = False

            async def write(db):
                nonlocal wrote
                await db.execute(f"INSERT INTO {self.schema}.ledger VALUES ($1)", key)
                await self._stop(run, "inside once", key)
                wrote = True

            await self._stop(run, "before once", key)
            with suppress(LeaseLost):
                await ctx.once("write", write)
                if wrote:
                    self._fenced(run, "A once")
            await self._stop(run, "after once", key)
            with suppress(LeaseLost):
                await ctx.progress(1)
                self._fenced(run, "A checkpoint")
            return await step_type(ctx, config)

        return handler

    def openable(self):
        """A rival's `once` would wait in the database, out of sight of the gates."""
        inside = [gate.key for gate in self.gates if gate.point == "inside once"]
        full = len(inside) >= MOST_INSIDE_ONCE
        return [g for g in self.gates if g.point != "before once" or not (full or g.key in inside)]

    async def until_still(self):
        async with asyncio.timeout(60):
            while True:
                await asyncio.sleep(0.001)
                stopped = {gate.run for gate in self.gates if not gate.opened.done()}
                if all(run in stopped for engine in self.engines for run in engine._tasks):
                    return

    # Moves. Each takes a number, which chooses among whatever it could act on.

    async def claim(self, n):
        await self.engines[n % 2].claim(1 + n % 3, "")

    async def go_on(self, n, loses_reply=False):
        if gates := self.openable():
            gate = gates[n % len(gates)]
            self.gates.remove(gate)
            gate.opened.set_result(loses_reply)

    async def lose_reply(self, n):
        await self.go_on(n, loses_reply=True)

    async def lose_lease(self, n):
        engine = self.engines[n % 2]
        await leases.resign(self.store, engine.id)
        await leases.reap(self.store, 0)
        await leases.renew(self.store, engine._registration)
        self.revoked.update(engine._tasks)

    async def keep_up(self, n):
        await self.engines[n % 2].upkeep.one_pass()
        await asyncio.sleep(0.01)  # A handler that this cancels has yet to leave its gate.

    async def serve(self, n):
        for hint in (Hint.EVENTS, Hint.FANS, Hint.TIMERS, Hint.ADMISSIONS):
            await self.engines[n % 2].services[hint].one_pass()

    async def pass_time(self, n):
        todo = await agenda.read(self.store, [], [])
        if later := todo.later():
            now = await clock.skip(self.store, min(later) - todo.now)
            for engine in self.engines:
                engine.clock.observe(now)
        return bool(later)

    async def signal(self, n):
        if self.events:
            event = self.events[n % len(self.events)]
            with suppress(InstanceEnded):
                await self.roots[0].signal(event, len(self.signals))
                self.signals.append(event)

    async def cancel(self, n):
        ids = [id for (id,) in await self.db.fetch("SELECT id::text FROM instances ORDER BY id")]
        if await self.client.instance(id := ids[n % len(ids)]).cancel():
            self.cancelled.add(id)

    async def fork(self, n):
        steps = [step for step in await self.roots[0].steps() if step.phase == "run"]
        if steps:  # There is none while the instance's deadline has yet to be read.
            step = steps[n % len(steps)]
            with suppress(NotForkable):
                self.roots.append(await self.roots[0].fork(step.node, visit=step.visit))

    async def pause(self, n):
        with suppress(InstanceEnded):
            await (self.roots[0].pause() if n % 2 else self.roots[0].resume())

    async def start(self, graph, input):
        self.events = [node["config"]["event"] for node in graph["nodes"] if node["type"] == "wait"]
        await self.client.publish("flow", graph)
        self.roots.append(await self.client.start("flow", input))
