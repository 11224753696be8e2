"""Waiting for instances to end: one listener and one query, however many callers wait."""

import asyncio
from functools import partial
from time import monotonic

from durable.errors import ConfigurationError, DurableError, UnknownInstance
from durable.machine.records import Ending
from durable.runtime.batching import Batcher
from durable.runtime.outages import persist
from durable.runtime.service import MOMENT_SECONDS, POLL_SECONDS, Service
from durable.store import hints, instances
from durable.store.database import Database
from durable.store.hints import Hint

_TOO_SOON_SECONDS = 0.001


class Results:
    """Tells callers how instances ended."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._reads = Batcher(self._read, most=2_000)
        self._waiters: dict[str, set[asyncio.Future[Ending]]] = {}
        self._hinted: set[str] = set()
        self._next_poll = 0.0
        self._newest, self._newest_at = "", 0.0
        self._service = Service("result", self._check)
        self._tasks: list[asyncio.Task[None]] = []

    def created(self, instance_id: str) -> None:
        """Note a new instance. A look at it so soon would only hold up its first step."""
        self._newest, self._newest_at = instance_id, monotonic()

    async def peek(self, instance_id: str) -> Ending | None:
        """Return how an instance ended, or None while it is live."""
        ending = await self._reads.submit(instance_id)
        if isinstance(ending, DurableError):
            raise ending
        return ending

    async def wait(self, instance_id: str, timeout: float | None) -> Ending | None:
        """Return how an instance ends, or None if it has not within `timeout` seconds."""
        future: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(instance_id, set())
        waiters.add(future)  # Before the first look, so that no hint falls between the two.
        try:
            if instance_id == self._newest and monotonic() - self._newest_at < _TOO_SOON_SECONDS:
                self._hinted.add(instance_id)
                self._service.wake(within=MOMENT_SECONDS)
            elif ending := await self.peek(instance_id):
                return ending
            self._tasks = self._tasks or [
                asyncio.create_task(self._service.run()),
                asyncio.create_task(hints.listen(self._db, [Hint.ENDED], self.heard)),
            ]
            await asyncio.wait([future], timeout=timeout)
            return future.result() if future.done() else None
        finally:
            waiters.discard(future)
            if not waiters:
                del self._waiters[instance_id]

    def heard(self, hint: Hint, instance_ids: list[str]) -> None:
        """Look at these instances, or with none at all of them."""
        self._hinted.update(filter(self._waiters.__contains__, instance_ids or self._waiters))
        if self._hinted:
            self._service.wake()

    async def close(self) -> None:
        """Stop watching, and tell those who still wait."""
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        for instance_id in self._waiters:
            self._settle(instance_id, ConfigurationError("The client was closed during the wait."))
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _check(self) -> float:
        if monotonic() >= self._next_poll:
            self._next_poll = monotonic() + POLL_SECONDS
            self._hinted.update(self._waiters)
        instance_ids, self._hinted = list(self._hinted & self._waiters.keys()), set()
        if instance_ids:
            endings: list[Ending | DurableError | None]
            try:
                endings = await persist(partial(self._read, instance_ids))
            except DurableError as error:
                endings = [error] * len(instance_ids)
            for instance_id, ending in zip(instance_ids, endings, strict=True):
                if ending:
                    self._settle(instance_id, ending)
        return self._next_poll - monotonic()

    def _settle(self, instance_id: str, ending: Ending | DurableError) -> None:
        for future in self._waiters.get(instance_id, ()):
            if future.done():
                continue
            if isinstance(ending, Ending):
                future.set_result(ending)
            else:
                future.set_exception(ending)

    async def _read(self, instance_ids: list[str]) -> list[Ending | DurableError | None]:
        found = await instances.endings(self._db, instance_ids)
        return [found[id] if id in found else unknown_instance(id) for id in instance_ids]


def unknown_instance(instance_id: object) -> UnknownInstance:
    """Return the error for an id that names no instance."""
    return UnknownInstance(f"No instance has the id {instance_id!r:.80}. `durable list` shows ids.")
