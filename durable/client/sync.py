"""The client for code that is not async. Its types are in sync.pyi, which `make stubs` writes."""

from typing import Self

from durable.client.client import Client
from durable.client.instance import Instance
from durable.client.portal import Portal
from durable.client.twins import Twin
from durable.steps.app import App


class SyncClient(Twin, of=Client):
    """`Client` without `await`, for Django, Flask and scripts.

    Make one for the process. Threads may share it, it survives a fork, and closing it is optional.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        app: App | None = None,
        owner: str | None = None,
        schema: str = "durable",
    ) -> None:
        self._original = Client(url, app=app, owner=owner, schema=schema)
        self._portal = Portal(self._original._session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. An unfinished inline run is left for a worker to go on with."""
        if not self._original._borrows_session:
            self._portal.close()


class SyncInstance(Twin, of=Instance):
    """`Instance` without `await`. Get one from a `SyncClient`."""
