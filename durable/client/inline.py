"""Running instances in the calling process, on the engine that workers use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from durable.client.session import Session
from durable.runtime.engine import Engine
from durable.runtime.outages import persist
from durable.steps.app import App
from durable.store import fans
from durable.store.hints import Hint

if TYPE_CHECKING:
    from durable.client.client import Client

_AGAIN_SECONDS = 0.005
_HELD_SECONDS = 0.2


class Inline:
    """Takes only the instances that it is given, and keeps them through their waits."""

    def __init__(self, session: Session, app: App, engine: Engine) -> None:
        self.worker_id = engine.id
        self._session = session
        self._app = app
        self._engine = engine
        self._followers: dict[str, asyncio.Task[None]] = {}
        self._wanted: set[str] = set()

    def follow(self, instance_id: str) -> None:
        """Run an instance here until it ends, or the client closes."""
        engine = self._engine
        engine.step_types.update(self._app.step_types)  # Some may be newer than the engine.
        engine.limited = [key for key, type in engine.step_types.items() if type.options.limited]
        self._follow_all([instance_id], resumed=True)

    def follow_children(self, instance_ids: list[str]) -> None:
        """Run the children of an instance here too."""
        self._engine.hint(Hint.ADMISSIONS)
        self._follow_all(instance_ids, resumed=False)

    def _follow_all(self, instance_ids: list[str], *, resumed: bool) -> None:
        for id in instance_ids:
            self._wanted.add(id)
            if id not in self._followers:
                self._followers[id] = asyncio.create_task(self._follow(id, resumed))

    def stop(self) -> None:
        """Take no instance again."""
        for follower in self._followers.values():
            follower.cancel()

    async def _follow(self, instance_id: str, resumed: bool) -> None:
        # A repeated key may name an instance that another process holds, or held when it died.
        engine, results = self._engine, self._session.results
        try:
            while True:
                if run := await persist(partial(engine.claim_one, instance_id)):
                    if resumed:
                        rehost = partial(fans.rehost, engine.db, instance_id, engine.id)
                        self._follow_all(await persist(rehost), resumed=True)
                        resumed = False
                    await asyncio.wait([run])
                self._wanted.discard(instance_id)  # Its parent may recall it during the look.
                if await persist(partial(results.peek, instance_id)):
                    results.heard(Hint.ENDED, [instance_id])
                    if instance_id not in self._wanted:
                        return
                await asyncio.sleep(_AGAIN_SECONDS if run else _HELD_SECONDS)
        finally:
            del self._followers[instance_id]


@asynccontextmanager
async def inline_engine(session: Session, app: App, client: "Client") -> AsyncIterator[Inline]:
    """On leaving, unfinished instances are interrupted and left for a worker or a later run."""
    engine = Engine(app, session.db.location, client, lingers=True)
    async with engine.running({}, grace=0):
        inline = Inline(session, app, engine)
        engine.on_children = inline.follow_children
        try:
            yield inline
        finally:
            inline.stop()
