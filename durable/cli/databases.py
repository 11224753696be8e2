"""`durable migrate`, and `durable db` for the local database."""

import cyclopts

from durable.cli import terminal
from durable.cli.arguments import AsJson
from durable.cli.connecting import DEFAULT_SERVER, Server
from durable.client.client import Client
from durable.store.local import LocalDatabase

db = cyclopts.App(name="db")


async def migrate(*, as_json: AsJson = False, at: Server = DEFAULT_SERVER) -> None:
    """Apply the missing migrations. It is safe to run at every deployment."""
    location = at.locate()
    async with Client(location.url, schema=location.schema) as client:
        applied = await client.migrate()
    where = f'the schema "{location.schema}" in {location}'
    if as_json:
        terminal.say_json({"schema": location.schema, "applied": applied})
    elif applied:
        terminal.say(f"Migrated {where} to version {applied[-1]}.")
    else:
        terminal.say(f"Nothing to do: {where} is up to date.")


@db.command
def start(*, as_json: AsJson = False) -> None:
    """Create the local database if need be, and start it."""
    LocalDatabase().start()
    status(as_json=as_json)


@db.command
def status(*, as_json: AsJson = False) -> None:
    """Say whether the local database is running, and where its data is."""
    found = LocalDatabase().status()
    if as_json:
        terminal.say_json(found)
    elif found.version is None:
        terminal.say(f"The local database has not been created. It would be in {found.directory}")
    else:
        state = "running" if found.running else "stopped"
        terminal.say(
            f"The local database (PostgreSQL {found.version}) is {state}, in {found.directory}"
        )


@db.command
def stop() -> None:
    """Stop the local database. Its data is kept."""
    stopped = LocalDatabase().stop()
    terminal.say("Stopped the local database." if stopped else "The local database is not running.")


@db.command
def url() -> None:
    """Print a URL for other tools, having started the local database if need be."""
    terminal.say(LocalDatabase().start())
