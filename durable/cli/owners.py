"""`durable owner`."""

from typing import Annotated

import cyclopts

from durable.cli import terminal
from durable.cli.arguments import AsJson
from durable.cli.connecting import DEFAULT_SERVER, Server
from durable.errors import InvalidInput

owner = cyclopts.App(name="owner")

OwnerId = Annotated[str, cyclopts.Parameter(help="The tenant's id.")]


@owner.command
async def pause(id: OwnerId, /, *, as_json: AsJson = False, at: Server = DEFAULT_SERVER) -> None:
    """Run none of an owner's steps. Its starts and events are still stored."""
    async with at.connect() as client:
        changed = await client.owners.pause(id)
    terminal.say_status("owner", id, "paused", changed=changed, as_json=as_json)


@owner.command
async def resume(id: OwnerId, /, *, as_json: AsJson = False, at: Server = DEFAULT_SERVER) -> None:
    """Let a paused owner's instances go on."""
    async with at.connect() as client:
        changed = await client.owners.resume(id)
    terminal.say_status("owner", id, "running", changed=changed, as_json=as_json)


@owner.command
async def paused(*, as_json: AsJson = False, at: Server = DEFAULT_SERVER) -> None:
    """List the owners that are paused."""
    async with at.connect() as client:
        ids = await client.owners.paused()
    if as_json:
        terminal.say_json(ids)
    for id in () if as_json else ids:
        terminal.say(id)


@owner.command
async def export(id: OwnerId, /, *, as_json: AsJson = False, at: Server = DEFAULT_SERVER) -> None:
    """Print all that belongs to an owner, but for secrets, as one JSON object on each line."""
    empty = True
    async with at.connect() as client:
        async for record in client.owners.export(id):
            terminal.say_json(record, indent=None)
            empty = False
    if empty:
        terminal.note(f'Nothing belongs to "{id}".')


@owner.command
async def erase(
    id: OwnerId, /, *, yes: bool = False, as_json: AsJson = False, at: Server = DEFAULT_SERVER
) -> None:
    """Delete all that belongs to an owner, live instances too, with no clean-up.

    Parameters
    ----------
    yes
        Required, because this cannot be undone.
    """
    if not yes:
        raise InvalidInput(f'This deletes all of "{id}" for good. Add --yes to go ahead.')
    async with at.connect() as client:
        count = await client.owners.erase(id)
    if as_json:
        terminal.say_json({"owner": id, "instances": count})
    else:
        terminal.say(f'Erased "{id}", with {count:,} instance{"s" * (count != 1)}.')
