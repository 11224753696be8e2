"""`client.owners`: pausing, exporting and erasing tenants."""

from collections.abc import AsyncIterator

from durable.client.arguments import check_owner
from durable.client.session import Session
from durable.errors import NotAllowed
from durable.payloads import Json
from durable.runtime.operations import erasing
from durable.store import exporting, owners
from durable.store.hints import Hint


class Owners:
    """The application's say over its tenants. A confined client can only read, and only its own."""

    def __init__(self, session: Session, owner: str) -> None:
        self._session = session
        self._owner = owner

    async def pause(self, owner: str) -> bool:
        """Run none of an owner's steps until `resume`. False if it was paused already.

        A running step finishes. Starts and events are still stored, and deadlines still pass.
        """
        checked = self._governed(owner, "pause")
        changed = await owners.pause(await self._session.ready(), checked)
        self._session.hint(Hint.HELD)
        return changed

    async def resume(self, owner: str) -> bool:
        """Let a paused owner's instances go on. False if it was not paused."""
        checked = self._governed(owner, "resume")
        changed = await owners.resume(await self._session.ready(), checked)
        self._session.hint(Hint.WORK)
        return changed

    async def paused(self) -> list[str]:
        """List the owners that are paused."""
        return await owners.paused(await self._session.ready(), self._owner)

    async def export(self, owner: str) -> AsyncIterator[dict[str, Json]]:
        """Stream all that belongs to an owner, but for secrets, as JSON objects.

        Each says in "record" what it is. They are read as they are asked for, so pause the owner
        first if they must all be of one moment.
        """
        checked = check_owner(owner)
        if self._owner not in ("", checked):
            raise NotAllowed(f'This client is confined to "{self._owner}", and exports no other.')
        async for record in exporting.records(await self._session.ready(), checked):
            yield record

    async def erase(self, owner: str) -> int:
        """Delete all that belongs to an owner, for good, and count its instances.

        Live instances go too, with no clean-up. If this is cut short, the owner stays paused and
        calling again finishes it.
        """
        checked, session = self._governed(owner, "erase"), self._session
        return await erasing.erase(await session.ready(), session.programs, checked, session.hint)

    def _governed(self, owner: str, call: str) -> str:
        # Not even its own: a tenant must not lift its pause, or do away with its audit trail.
        if self._owner:
            raise NotAllowed(f"Only a client that is not confined to an owner can {call} one.")
        return check_owner(owner)
