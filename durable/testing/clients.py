"""A client for which waiting on a result is what makes the instance run."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from durable.client.client import Client
from durable.client.instance import Instance
from durable.client.results import Results
from durable.machine.records import Ending
from durable.steps.app import App
from durable.store.database import Database

Drive: TypeAlias = Callable[[str, float | None], Awaitable[Ending | None]]
"""Does what `Results.wait` does, by running the instance."""


class DrivingClient(Client):
    """It starts no engine and no listener of its own."""

    def __init__(self, url: str, schema: str, app: App, drive: Drive) -> None:
        super().__init__(url, app=app, schema=schema)
        self._session.results = _DrivingResults(self._session.db, drive)

    async def start_inline(self, *arguments: Any, **options: Any) -> Instance:
        return await self.start(*arguments, **options)


class _DrivingResults(Results):
    def __init__(self, db: Database, drive: Drive) -> None:
        super().__init__(db)
        self._drive = drive

    async def wait(self, instance_id: str, timeout: float | None) -> Ending | None:
        return await self.peek(instance_id) or await self._drive(instance_id, timeout)
