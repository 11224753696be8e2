"""Running instances in the calling process, on the engine that workers use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from durable.client.session import Session
from durable.runtime.engine import Engine
from durable.runtime.outages import persist
from durable.runtime.service import POLL_SECONDS
from durable.steps.app import App
from durable.store.hints import Hint

if TYPE_CHECKING:
    from durable.client.client import Client


class Inline:
    """Takes only the instances that it is given, and keeps them through their waits."""

    def __init__(self, session: Session, app: App, engine: Engine) -> None:
        self.worker_id = engine.id
        self._session = session
        self._app = app
        self._engine = engine
        self._followers: dict[str, asyncio.Task[None]] = {}

    def follow(self, instance_id: str) -> None:
        """Run an instance here until it ends, or the client closes."""
        self._engine.step_types.update(self._app.step_types)  # Some may be newer than the engine.
        if instance_id not in self._followers:
            self._followers[instance_id] = asyncio.create_task(self._follow(instance_id))

    def stop(self) -> None:
        """Take no instance again."""
        for follower in self._followers.values():
            follower.cancel()

    async def _follow(self, instance_id: str) -> None:
        # A repeated key may name an instance that another process holds, or held when it died.
        try:
            while True:
                if run := await persist(partial(self._engine.claim_one, instance_id)):
                    await asyncio.wait([run])
                if await persist(partial(self._session.results.peek, instance_id)):
                    self._session.results.heard(Hint.ENDED, [instance_id])
                    return
                await asyncio.sleep(POLL_SECONDS)
        finally:
            del self._followers[instance_id]


@asynccontextmanager
async def inline_engine(session: Session, app: App, client: "Client") -> AsyncIterator[Inline]:
    """On leaving, unfinished instances are interrupted and left for a worker or a later run."""
    engine = Engine(app, session.db.location, client, lingers=True)
    async with engine.running({}, grace=0):
        inline = Inline(session, app, engine)
        engine.on_child = inline.follow
        try:
            yield inline
        finally:
            inline.stop()
