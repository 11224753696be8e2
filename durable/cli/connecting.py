"""Which database a command works on."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from durable.cli import terminal
from durable.cli.arguments import read_app
from durable.client.client import Client
from durable.steps.app import App
from durable.store.location import LOCAL, Location, locate

DatabaseUrl = Annotated[
    str | None,
    Parameter(
        env_var="DURABLE_DATABASE_URL",
        help='A PostgreSQL URL, or "local", which is used when there is none.',
    ),
]


@Parameter(name="*", group="Database")
@dataclass(frozen=True, kw_only=True)
class Server:
    """For a command that is about the whole database."""

    database: DatabaseUrl = None
    schema: Annotated[str, Parameter(env_var="DURABLE_SCHEMA")] = "durable"
    """The schema that holds the engine's tables."""
    codec: Annotated[str | None, Parameter(env_var="DURABLE_CODEC")] = None
    """MODULE:APP of the app whose codec payloads are stored through, if they are."""

    def locate(self) -> Location:
        """Check the options, and say so if the local database stands in for a missing URL."""
        if self.database is not None and self.database.strip():
            return locate(self.database, self.schema)
        terminal.note(
            terminal.text(
                "No database is set, so this uses the local one. `durable db stop` stops it.", "dim"
            )
        )
        return locate(LOCAL, self.schema)

    @asynccontextmanager
    async def connect(
        self, app: App | None = None, *, migrate: bool = False
    ) -> AsyncIterator[Client]:
        """Open a client. The local database is this command's to manage, so it is migrated."""
        location = self.locate()
        if self.codec and not (app and app.registry.codec):
            app = app or App()
            app.registry.codec = read_app(self.codec).registry.codec
        async with Client(location.url, app=app, schema=location.schema) as client:
            if migrate or location.url == LOCAL:
                await client.migrate()
            yield self._confine(client)

    def _confine(self, client: Client) -> Client:
        return client


@Parameter(name="*", group="Database")
@dataclass(frozen=True, kw_only=True)
class Target(Server):
    owner: str | None = None
    """Act as this tenant, to which whatever belongs to another does not exist."""

    def _confine(self, client: Client) -> Client:
        return client if self.owner is None else client.for_owner(self.owner)


DEFAULT_SERVER = Server()
DEFAULT_TARGET = Target()
