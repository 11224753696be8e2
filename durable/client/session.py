"""What a client and its instance handles share."""

import asyncio
from copy import copy
from typing import TYPE_CHECKING

from durable.client.results import Results
from durable.errors import ConfigurationError
from durable.runtime.hosting import Hosted
from durable.runtime.operations.forking import Forker
from durable.runtime.operations.interventions import Interventions
from durable.runtime.programs import Programs
from durable.runtime.starting import Starter
from durable.steps.app import App
from durable.steps.registry import Registry
from durable.store import schema
from durable.store.database import Connection, Database, has_committed
from durable.store.hints import Hint, HintSender
from durable.store.location import Location

if TYPE_CHECKING:
    from durable.client.inline import Inline


class Session:
    """A pool, the caches on it, and its background work, all begun on first use."""

    def __init__(self, location: Location, app: App | None) -> None:
        self.registry = app.registry if app else Registry()
        self._location = location
        self._loop: asyncio.AbstractEventLoop | None = None
        self._make_parts()

    def _make_parts(self) -> None:
        self._checked = False
        self.db = Database(self._location, codec=self.registry.codec)
        self.programs = Programs(self.db)
        self.starter = Starter(self.db, self.programs, self.registry, self.hint)
        self.interventions = Interventions(self.db, self.programs)
        self.forker = Forker(self.db, self.programs, self.registry)
        self.results = Results(self.db)
        self.inline: Hosted[Inline] | None = None
        self._hints = HintSender(self.db)
        self.rider = self._hints.rider

    def on_this_loop(self) -> Database:
        """Return the database. Connections die with their event loop, so a new one starts anew."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            if self._loop and self._loop.is_running():
                raise ConfigurationError(
                    "This client is in use on another thread's event loop. Make a Client for each "
                    "loop, use a SyncClient, or in a `def` handler use `anyio.from_thread.run`."
                )
            if self._loop:
                self._make_parts()
            self._loop = loop
        return self.db

    def leave_loop(self) -> "Session":
        """Start anew after a fork, and return the parts that are still the parent's."""
        inherited, self._loop = copy(self), None
        self._make_parts()
        return inherited

    async def ready(self) -> Database:
        """Return the database, having checked once that its schema is this release's."""
        db = self.on_this_loop()
        if not self._checked:
            await schema.check_schema(db)
            self._checked = True
        return db

    def hint(
        self, hint: Hint, instance_id: str | None = None, *, conn: "Connection | None" = None
    ) -> None:
        """Announce committed work. What a caller's transaction holds is polled for."""
        if has_committed(conn):
            self._hints.send(hint, instance_id)

    async def close(self) -> None:
        """Stop the background work and close the pool."""
        db = self.on_this_loop()
        inline, self.inline = self.inline, None
        try:
            if inline:
                await inline.close()
        finally:
            await self.results.close()
            await self._hints.flush()
            await db.close()
