"""The worker: an engine, and the services that feed it."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Self

from durable.client.client import Client
from durable.errors import ConfigurationError
from durable.runtime.engine import DEFAULT_LEASE, DEFAULT_ONCE_CONNECTIONS, Engine
from durable.runtime.hosting import Hosted
from durable.runtime.operations.retention import AgesLike
from durable.runtime.outages import persist, wait_for_database
from durable.runtime.service import Service
from durable.steps.app import App
from durable.steps.results import DurationLike
from durable.store.hints import Hint
from durable.store.location import locate
from durable_worker import sweeping, waking
from durable_worker.claiming import Claimer
from durable_worker.settings import DEFAULT_CONCURRENCY, DEFAULT_GRACE, ROLES, check_settings

log = logging.getLogger("durable.worker")


class Worker:
    """Runs an app's steps, and the timer service, for as long as its `async with` block lasts.

    Entering the block waits for a database that is down. A wrong URL or password raises at once.

    - `concurrency`: how many instances run at once. One that waits takes no slot.
    - `queues`: serve only the step types on these queues. By default, all.
    - `roles`: `steps` runs instances; `timers` wakes them, and acts on events and schedules.
    - `lease`: how long after this process dies or freezes its work is taken over.
    - `grace`: how long running steps may take to finish when the block is left.
    - `once_connections`: how many `ctx.once` transactions may be open at a time.
    - `retain`: delete instances this long after they end, as `client.prune` does. It takes a
      duration, or some by outcome, as in `{"completed": "7d", "failed": "90d"}`. By default, never.
    - `migrate`: apply missing migrations on starting.
    """

    def __init__(
        self,
        app: App,
        url: str | None = None,
        *,
        schema: str = "durable",
        concurrency: int = DEFAULT_CONCURRENCY,
        queues: Iterable[str] | None = None,
        roles: Iterable[str] = ROLES,
        lease: DurationLike = DEFAULT_LEASE,
        grace: DurationLike = DEFAULT_GRACE,
        once_connections: int = DEFAULT_ONCE_CONNECTIONS,
        retain: AgesLike | None = None,
        migrate: bool = True,
    ) -> None:
        self._app = app
        self._location = locate(url, schema)
        self._migrate = migrate
        self.settings = check_settings(
            app,
            concurrency=concurrency,
            queues=queues,
            roles=roles,
            lease=lease,
            grace=grace,
            once_connections=once_connections,
            retain=retain,
        )
        self.on_lifespan_entered: Callable[[], None] = lambda: None
        self._hosted: Hosted[Engine] | None = None
        self._engine: Engine | None = None

    @property
    def healthy(self) -> bool:
        """Whether the worker is running and holds its lease. Any thread may ask."""
        engine = self._engine
        return engine is not None and engine.heartbeat.healthy

    async def __aenter__(self) -> Self:
        if self._hosted:
            raise ConfigurationError("This Worker is already running. Make another to run two.")
        hosted = self._hosted = Hosted(self._serving)
        try:
            self._engine = await hosted.opened()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._hosted:
                await self._hosted.close()
        finally:
            self._hosted = self._engine = None

    def cut_grace_short(self) -> None:
        """For a shutdown that cannot wait: take no more work, and interrupt the running steps."""
        if self._engine:
            self._engine.evict()

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[Engine]:
        settings, location = self.settings, self._location
        was_down = await wait_for_database(location)
        async with Client(location.url, app=self._app, schema=location.schema) as client:
            if self._migrate and (applied := await persist(client.migrate)):
                log.info("Applied migrations %s.", ", ".join(map(str, applied)))
            engine = Engine(
                self._app,
                location,
                client,
                queues=settings.queues,
                lease=settings.lease,
                slots=settings.concurrency,
                once_connections=settings.once_connections,
                claims_work="steps" in settings.roles,
                stands_by=True,
                fires_timers="timers" in settings.roles,
            )
            if was_down:
                engine.heartbeat.note_outage()
            engine.on_lifespan_entered = self.on_lifespan_entered
            services, timers = self._services(engine), "timers" in settings.roles
            async with engine.running(services, settings.grace, keeps_time=timers):
                yield engine

    def _services(self, engine: Engine) -> dict[Hint, Service]:
        """Map each hint to the service that it wakes."""
        services: dict[Hint, Service] = {}
        if "steps" in self.settings.roles:
            services |= Claimer(engine, self.settings.concurrency).services
        if "timers" in self.settings.roles:
            services |= waking.services(engine)
            services |= sweeping.services(engine, self.settings.retain)
        return services
