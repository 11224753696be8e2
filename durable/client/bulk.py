"""Retrying, cancelling, upgrading and verifying all the instances that a search finds.

They are taken a page at a time, newest first, so that one which starts meanwhile is left alone.
No transaction spans them: a call that is cut short is finished by making it again.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from durable import payloads
from durable.client import verifying
from durable.client.arguments import check_cancellation, check_number
from durable.client.instance import Instance
from durable.client.publishing import Version
from durable.client.searching import Filters, check_filters, fetch_page
from durable.client.session import Session
from durable.errors import (
    DatabaseUnavailable,
    DurableError,
    InvalidInput,
    UnknownDefinition,
    UnknownInstance,
    did_you_mean,
)
from durable.graph.reading import GraphLike
from durable.machine import exports
from durable.machine.records import Status
from durable.runtime.operations import batches
from durable.runtime.operations.interventions import Upgrade
from durable.store import definitions, queue
from durable.store.hints import Hint
from durable.store.instances import InstanceSummary

T = TypeVar("T")

MOST_REFUSALS = 1_000
_PAGE = 500
_BATCH = 100
_BATCH_BYTES = 4 * 2**20
_AT_ONCE = 6  # Of the client's 10 connections, so that its other calls are not held up.


@dataclass(slots=True)
class BulkResult:
    """How many instances a call by filter changed, and which refused."""

    done: int = 0
    requested: int = 0
    """Upgrades that wait for a running attempt to end."""
    unchanged: int = 0
    """Those that were on the version already, or ended before their cancel was stored."""
    refused: int = 0
    refusals: dict[str, str] = field(default_factory=dict)
    """The reasons, by instance id, of the first 1,000 that refused."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """What verifying one instance found. `mismatch` is None if its history replays."""

    id: str
    mismatch: str | None


@dataclass(frozen=True, slots=True)
class Selection:
    """The instances of an owner, or of all, that some filters match."""

    session: Session
    owner: str
    filters: Filters

    def __post_init__(self) -> None:
        check_filters(self.owner, self.filters)  # So that a misspelt one is not called missing.

    async def retry(self, by: str | None) -> BulkResult:
        """Retry those that have failed."""
        self._require_a_filter("retry")
        db, programs = await self.session.ready(), self.session.programs
        by = payloads.check_id(by, "by")

        async def retry(found: InstanceSummary) -> None:
            await Instance(self.session, found.id).retry(by=by)

        at_once = partial(batches.retry, db, programs, by=by)
        return await self._tally(self._pages(status=Status.FAILED), at_once, _BATCH, retry)

    async def cancel(self, reason: str | None, by: str | None) -> BulkResult:
        """Cancel those that are live."""
        self._require_a_filter("cancel")
        asked, result = check_cancellation(reason, by), BulkResult()
        async for page in self._pages(only_live=True):
            count = await queue.request_cancel(self.session.db, [each.id for each in page], asked)
            result.done += count
            result.unchanged += len(page) - count
            self._tell_workers()
        return result

    async def upgrade(self, version: int | Version, by: str | None) -> BulkResult:
        """Upgrade those that are live."""
        definition = await self._definition("A version's number belongs to one definition")
        by, key = payloads.check_id(by, "by"), definition.summary.key
        if isinstance(version, Version) and version.key != key:
            raise InvalidInput(f'That is a version of "{version.key}", not of "{key}".')
        number = check_number(getattr(version, "number", version), "version")
        programs = self.session.programs
        target = await programs.numbered(await programs.get(definition.version_id or 0), number)

        async def upgrade(found: InstanceSummary) -> Upgrade:
            if found.version == number:
                return Upgrade.UNCHANGED
            return await Instance(self.session, found.id)._upgrade(number, by, target.id)

        at_once = partial(batches.upgrade, self.session.db, programs, target=target, by=by)
        # Each history gets a copy of the graph.
        size = min(_BATCH, 1 + _BATCH_BYTES // len(payloads.encode(target.graph)))
        return await self._tally(self._pages(only_live=True), at_once, size, upgrade)

    async def verify(self, against: "GraphLike | None") -> AsyncIterator[Verdict]:
        """Verify each, and with `against` see whether the live ones could move to it."""
        target = None if against is None else exports.read_target(against)
        if target:
            await self._definition("A graph can take the instances of one definition")

        async def verify(found: InstanceSummary) -> None:
            await verifying.verify(self.session, found.id, target)

        async for page in self._pages(only_live=bool(target and not self.filters.get("status"))):
            for id, error in (await _each(verify, page)).items():
                if not isinstance(error, UnknownInstance):  # It has been deleted since the search.
                    yield Verdict(id, None if error is None else str(error))

    async def _tally(
        self,
        pages: AsyncIterator[list[InstanceSummary]],
        at_once: Callable[[list[str]], Awaitable[list[str]]],
        batch_size: int,
        singly: Callable[[InstanceSummary], Awaitable[Upgrade | None]],
    ) -> BulkResult:
        """Act on each page in batches, and then singly on those that the batches left."""
        result = BulkResult()
        async for page in pages:
            done: set[str] = set()
            for first in range(0, len(page), batch_size):
                batch = [each.id for each in page[first : first + batch_size]]
                try:
                    done.update(await at_once(batch))
                except DatabaseUnavailable:
                    raise
                except DurableError:  # Such as one payload that the codec cannot decode.
                    continue
                self._tell_workers()
            result.done += len(done)
            rest = [each for each in page if each.id not in done]
            for id, answer in (await _each(singly, rest)).items():
                if isinstance(answer, DurableError):
                    result.refused += 1
                    if result.refused <= MOST_REFUSALS:
                        result.refusals[id] = str(answer)
                elif answer is Upgrade.REQUESTED:
                    result.requested += 1
                elif answer is Upgrade.UNCHANGED:
                    result.unchanged += 1
                else:
                    result.done += 1
        return result

    async def _pages(
        self, *, status: Status | None = None, only_live: bool = False
    ) -> AsyncIterator[list[InstanceSummary]]:
        """`status` stands in where the filters have none."""
        search = check_filters(self.owner, self.filters)
        search = replace(search, status=search.status or status, only_live=only_live)
        db, cursor = await self.session.ready(), None
        while True:
            page = await fetch_page(db, search, _PAGE, cursor)
            yield page
            if (cursor := page.next_cursor) is None:
                return

    def _tell_workers(self) -> None:
        for hint in (Hint.WORK, Hint.HELD, Hint.ADMISSIONS):
            self.session.hint(hint)

    def _require_a_filter(self, verb: str) -> None:
        if all(value is None for value in self.filters.values()):
            raise InvalidInput(
                f"With no filter this would {verb} every instance. Give a definition, a status or "
                "another filter."
            )

    async def _definition(self, why: str) -> definitions.Stored:
        """Find the filter's definition. Inline children go by its key, a slash and their place."""
        name = payloads.check_id(self.filters.get("definition"), "definition")
        if name is None:
            raise InvalidInput(f"{why}, so the definition is a required filter.")
        db, key = await self.session.ready(), name
        while key:
            found = await definitions.find(db, self.owner, key, None)
            if found and found.version_id:
                return found
            key = key.rpartition("/")[0]
        known = await definitions.active_keys(db, self.owner, None)
        raise UnknownDefinition(
            f'No published definition has the key "{name}".{did_you_mean(name, known)}'
        )


async def _each(
    act: Callable[[InstanceSummary], Awaitable[T]], page: list[InstanceSummary]
) -> dict[str, T | DurableError]:
    """Act on a few at a time, and return each one's answer or refusal, in the page's order."""
    answers: dict[str, T | DurableError] = {}
    waiting = iter(page)

    async def work() -> None:
        for found in waiting:
            try:
                answers[found.id] = await act(found)
            except DatabaseUnavailable:
                raise
            except DurableError as error:
                answers[found.id] = error.with_traceback(None)  # Its frames hold a whole history.

    for error in await asyncio.gather(*(work() for _ in range(_AT_ONCE)), return_exceptions=True):
        if error:
            raise error
    return {found.id: answers[found.id] for found in page}
