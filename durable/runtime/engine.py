"""What the runs of one process share, and its hold on them. Workers and inline runs use this."""

import asyncio
import contextvars
import logging
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import anyio
import anyio.to_thread

from durable.errors import DurableError
from durable.runtime import admitting, fanning
from durable.runtime.bloat import Bloat
from durable.runtime.clock import DatabaseClock
from durable.runtime.committer import Committer
from durable.runtime.couriers import couriers
from durable.runtime.heartbeat import Blocker, Heartbeat
from durable.runtime.isolation import Gate
from durable.runtime.lookout import Lookout
from durable.runtime.operations.interventions import Interventions
from durable.runtime.outages import persist
from durable.runtime.outbox import Outbox
from durable.runtime.programs import Programs
from durable.runtime.rationing import Ration, claim_within_limits
from durable.runtime.run import Run, open_run
from durable.runtime.service import Service
from durable.runtime.standby import Standby
from durable.runtime.starting import Starter
from durable.runtime.telemetry.service import Telemetry
from durable.runtime.upkeep import Upkeep
from durable.steps.app import App
from durable.steps.builtin import BUILT_IN
from durable.steps.step_types import DEFAULT_TIMEOUT
from durable.steps.subjects import subject_lane
from durable.store import claims, hints, instances, leases, outbox, queue, schema
from durable.store.database import FIXED_PLANS, Connection, Database
from durable.store.hints import Hint, HintSender, Rider
from durable.store.location import Location
from durable.store.markers import OnceConnection

if TYPE_CHECKING:
    from durable.client.client import Client

log = logging.getLogger("durable.worker")

DEFAULT_LEASE = 10.0
DEFAULT_ONCE_CONNECTIONS = 10

_STATEMENT_SECONDS = 60  # Past this, the connection is taken for dead and the statement resent.
_LAST_COMMIT_SECONDS = 5


class Engine:
    """Runs the instances that are claimed through it, under one lease."""

    def __init__(
        self,
        app: App,
        location: Location,
        client: "Client",
        *,
        queues: Collection[str] | None = None,
        lease: float = DEFAULT_LEASE,
        slots: int = 200,
        once_connections: int = DEFAULT_ONCE_CONNECTIONS,
        lingers: bool = False,
        claims_work: bool = False,
        stands_by: bool = False,
        clock: DatabaseClock | None = None,
        fires_timers: bool = False,
    ) -> None:
        """With `lingers`, an instance that waits is kept here instead of being let go.

        With `stands_by`, that is so just before its timer, which takes a clock that runs.
        """
        self.id = str(uuid4())
        self.app = app
        self.client = client
        self.listeners = app.registry.listeners
        self.deps: Any = None
        self.lingers = lingers
        served = {
            key: step_type
            for key, step_type in app.step_types.items()
            if queues is None or step_type.options.queue in queues
        }
        self.step_types = {**BUILT_IN, **served}
        self.limited = [key for key, step_type in served.items() if step_type.options.limited]
        self.draining = False
        self.evicting = False
        self.crowded = False
        """Whether ready work may be waiting for a slot here."""
        self.on_children: Callable[[list[str]], None] = self._announce_children
        self.on_slot_freed: Callable[[], None] = lambda: None
        self.on_lifespan_entered: Callable[[], None] = lambda: None

        codec, label = app.registry.codec, leases.WORKER_LABEL + self.id
        self.db = Database(
            location,
            codec=codec,
            size=6,
            settings=FIXED_PLANS,
            timeout=_STATEMENT_SECONDS,
            bursts=claims_work,
            label=label,
        )
        self.once_db = Database(
            location,
            codec=codec,
            size=once_connections,
            settings="",
            label=label,
            connection_class=OnceConnection,
        )
        self.clock = clock or DatabaseClock()
        self.programs = Programs(self.db)
        self.starter = Starter(self.db, self.programs, app.registry, self.hint)
        self.interventions = Interventions(self.db, self.programs)
        self.committer = Committer(self.db, self.clock)
        self.lookout = Lookout(self.db, self.clock)
        self.telemetry = Telemetry(self)
        self.gate = Gate()
        self.threads = anyio.CapacityLimiter(slots)

        self._services: dict[Hint, Service] = {}
        self._hints = HintSender(self.db)
        self._outbox = Outbox(self.db, couriers(app.registry), lease)
        name = f"{socket.gethostname()}:{os.getpid()}"
        self._lanes = (
            ["", *served, *map(subject_lane, app.registry.subjects)] if claims_work else []
        )
        self._open_lanes = [lane for lane in self._lanes if lane not in self.limited]
        self.bloat = Bloat(self.db, self._open_lanes)
        self._registration = leases.Registration(self.id, name, lease, self._lanes, fires_timers)
        self.heartbeat = Heartbeat(location, self._registration, self._blocker)
        self._context = contextvars.Context()
        self._tasks: dict[tuple[str, int], asyncio.Task[None]] = {}
        self.standby = Standby(slots, self._tasks, self._slot_freed) if stands_by else None
        self._runs: set[Run] = set()
        self._left_behind: set[asyncio.Task[Any]] = set()
        self.upkeep = Upkeep(self, self._runs, self._tasks)

    @property
    def load(self) -> int:
        """How many slots are taken."""
        return len(self._tasks) - (self.standby.early if self.standby else 0)

    @asynccontextmanager
    async def running(
        self, services: Mapping[Hint, Service], grace: float, *, keeps_time: bool = True
    ) -> AsyncIterator[None]:
        """Enter the app's lifespan, hold a lease, and run services, each woken by its hint.

        On leaving, running attempts get `grace` seconds to finish, and every instance is let go.
        """
        self._services = {Hint.HELD: Service("lease", self.upkeep.one_pass), **services}
        if keeps_time:
            self._services[Hint.FANS] = Service("fan", partial(fanning.advance_fans, self))
            self._services[Hint.ADMISSIONS] = Service("admission", partial(admitting.admit, self))
        if self._outbox.topics and (self._lanes or self.lingers):
            self._services[Hint.OUTBOX] = self._outbox.service
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._disconnect)
            await persist(partial(schema.check_schema, self.db))
            self.db.sealer.check()
            self.deps = await stack.enter_async_context(self.app.dependencies())
            self._context = contextvars.copy_context()
            self.on_lifespan_entered()
            await persist(self.telemetry.find_providers)
            await persist(partial(outbox.subscribe, self.db, list(self.listeners)))
            await persist(partial(leases.renew, self.db, self._registration))
            self.heartbeat.start()
            stack.push_async_callback(self._resign)
            async with anyio.create_task_group() as group:
                for service in self._in_background():
                    group.start_soon(service.run, self.bloat.pause_after)
                group.start_soon(self.telemetry.service.run)
                if not self.lingers:
                    group.start_soon(Service("vacuum", self.bloat.survey).run)
                group.start_soon(hints.listen, self.db, list(self._services), self._heard)
                try:
                    yield
                finally:
                    await self._drain(grace)
                    group.cancel_scope.cancel()

    async def claim(self, most: int, first_owner: str) -> list[claims.Claim]:
        """Take ready instances that no quota holds back, and begin running them."""
        asked_at, lanes, since = monotonic(), self._open_lanes, self.bloat.fronts.ready_at
        with self._reserving(most):
            claimed = await claims.claim(self.db, self.id, lanes, most, first_owner, since=since)
            self._begin(claimed, asked_at)
        return claimed

    async def claim_limited(self, key: str, most: int, first_owner: str) -> Ration:
        """The same for one of the `limited` step types."""
        return await self._ration(
            key, most, lambda n, conn: claims.claim(self.db, self.id, [key], n, first_owner, conn)
        )

    async def claim_one(self, instance_id: str) -> asyncio.Task[None] | None:
        """Take one instance, if no other worker holds it, and return the task that runs it."""
        asked_at, take = monotonic(), partial(claims.claim_one, self.db, self.id, instance_id)
        claimed = await take(self.limited)
        self._begin(claimed, asked_at)
        if not claimed and self.limited:
            standing = await instances.standing(self.db, instance_id)
            if standing and (key := standing.step_type or "") in self.limited:
                others = [other for other in self.limited if other != key]
                claimed = (await self._ration(key, 1, lambda _, conn: take(others, conn))).claimed
        return self._tasks[instance_id, claimed[0].epoch] if claimed else None

    async def _ration(
        self, key: str, most: int, claim: Callable[[int, Connection], Awaitable[list[claims.Claim]]]
    ) -> Ration:
        asked_at = monotonic()
        with self._reserving(most):
            ration = await claim_within_limits(self.db, self.step_types[key], most, claim)
            self._begin(ration.claimed, asked_at)
        return ration

    def _reserving(self, slots: int) -> AbstractContextManager[None]:
        return self.standby.reserving(slots) if self.standby else nullcontext()

    def evict(self) -> None:
        """Interrupt every running attempt, and begin no other. None of them spends a retry."""
        self.draining = self.evicting = True
        if self.standby:
            self.standby.dismiss()
        for run in self._runs:
            run.nudge()

    def hint(self, hint: Hint, instance_id: str | None = None) -> None:
        """Tell this process and the others that something is worth a look."""
        self._hints.send(hint, instance_id)
        self._heard(hint)

    def rider(self, hint: Hint, instance_id: str) -> Rider | None:
        """Return a hint for a commit to carry, if this process is idle enough for that to pay."""
        return self._hints.rider(hint, instance_id) if len(self._tasks) == 1 else None

    def leave_behind(self, task: asyncio.Task[Any]) -> None:
        """Cancel a handler whose attempt is over, without waiting for it to comply."""
        task.cancel()
        self._left_behind.add(task)
        task.add_done_callback(self._left_behind.discard)

    def _in_background(self) -> Collection[Service]:
        return self._services.values()

    def _announce_children(self, instance_ids: list[str]) -> None:
        self.hint(Hint.WORK)
        self.hint(Hint.ADMISSIONS)

    def _heard(self, hint: Hint, instance_ids: object = None) -> None:
        if service := self._services.get(hint):
            service.wake()

    def _begin(self, claimed: list[claims.Claim], asked_at: float) -> None:
        if claimed:
            self.clock.observe(claimed[0].now, asked_at)
        for claim in claimed:
            self._tasks[claim.id, claim.epoch] = asyncio.create_task(
                self._advance(claim), context=self._context.copy()
            )

    async def _advance(self, claim: claims.Claim) -> None:
        run = None
        try:
            run = await open_run(self, claim)
            self._runs.add(run)
            await run.advance()
        except Exception:
            # It is now a stray, which upkeep hands back, so it is tried again at a gentle pace.
            fields = run.log_fields() if run else {"instance_id": claim.id}
            log.exception("The instance could not be run.", extra=fields)
        finally:
            self._runs.discard(run)
            del self._tasks[claim.id, claim.epoch]
            self._slot_freed()
            if run and run.observer:
                run.observer.close()

    def _slot_freed(self) -> None:
        if self.standby:
            self.standby.fill_slots()
        self.on_slot_freed()

    def _blocker(self) -> Blocker:
        """Name what holds up the loop. This is called from the heartbeat's thread."""
        attempts = [(run, a) for run in list(self._runs) if (a := run.attempt) and a.task]
        for run, attempt in attempts:
            if attempt.task and attempt.task is asyncio.current_task(attempt.task.get_loop()):
                return Blocker(
                    f"The step {attempt.step_type.key}", attempt.expires, run.log_fields()
                )
        latest = max((a.expires for _, a in attempts), default=monotonic() + DEFAULT_TIMEOUT)
        return Blocker("Some code", latest, {})

    async def _drain(self, grace: float) -> None:
        self.draining = True
        await self._until_idle(grace)
        self.evict()
        await self._until_idle(_LAST_COMMIT_SECONDS)
        with suppress(DurableError), anyio.move_on_after(2 * _LAST_COMMIT_SECONDS):
            await self._outbox.close(_LAST_COMMIT_SECONDS)
        if self._left_behind:  # A moment for their `finally` blocks, while `deps` still stands.
            await asyncio.wait(self._left_behind, timeout=1)

    async def _until_idle(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while self._tasks:
                await asyncio.wait(self._tasks.values())

    async def _resign(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await anyio.to_thread.run_sync(self.heartbeat.stop)
        try:
            with anyio.move_on_after(_LAST_COMMIT_SECONDS):
                # Only a claim whose reply never came can be left, unless the drain ran out of time.
                if not self._tasks and (held := await queue.held_by(self.db, self.id)):
                    await queue.give_back(self.db, list(held.values()))
                    self.hint(Hint.WORK)
                await leases.resign(self.db, self.id)
        except DurableError as error:
            log.warning("%s The lease will lapse by itself.", error)

    async def _disconnect(self) -> None:
        self.committer.close()
        self.lookout.close()
        self.telemetry.close()
        await self._hints.flush()
        await self.once_db.close()
        await self.db.close()
