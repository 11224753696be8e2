"""Reading what a replay could not work out again: the time, the subject and the owner."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias, TypeVar

from durable.errors import InvalidInput
from durable.graph.calendars import UnknownCalendar
from durable.graph.durations import parse_duration
from durable.graph.failures import FailureCode
from durable.graph.scope import Scope, Unread
from durable.machine.commands import SUBJECT_OWNER
from durable.machine.program import Program
from durable.machine.records import Subject
from durable.payloads import Json
from durable.steps.registry import Registry
from durable.steps.results import Fail, Retry
from durable.steps.subjects import Record
from durable.store.database import Connection

T = TypeVar("T")

Lend: TypeAlias = Callable[[], AbstractAsyncContextManager[Connection]]
"""Gives the connection that the host's loaders get as `db`."""

_LOAD_SECONDS = 60


@dataclass(slots=True)
class FactSource:
    """One consistent view of the world: a moment, and each record loaded at most once.

    Its methods raise `Fail`, `Retry`, or whatever a loader raises.
    """

    registry: Registry
    program: Program
    lend: Lend
    now: datetime
    owner: str | None
    subject: Subject | None
    subject_record: Record | None = None
    owner_record: Record | None = None

    async def evaluate(self, function: Callable[[Scope], T], scope: Scope) -> T:
        """Call a compiled value or condition, adding the facts that it needs to `scope`."""
        while True:
            try:
                return function(scope)
            except Unread as unread:
                scope.facts[unread.fact] = await self.read(unread.fact, scope)

    async def read(self, fact: str, scope: Scope) -> Json:
        """Return one fact."""
        if fact == "now" or fact.startswith("relative:"):
            return self.read_time(fact, scope)
        if fact == SUBJECT_OWNER:
            record = await self._subject()
            return self.owner or record.owner
        root, _, field = fact.partition(".")
        if root == "owner" and (self.owner is None or field == "id"):
            return self.owner
        fields = (await (self._owner() if root == "owner" else self._subject())).fields
        if field and field not in fields:
            raise Fail(FailureCode.INVALID_REFERENCE, f'"{fact}" is not a declared field.')
        return fields[field] if field else fields

    def read_time(self, fact: str, scope: Scope) -> str:
        """Return `now`, or a time relative to the `now` that the scope has already read."""
        if fact == "now":
            return self.now.isoformat()
        origin = datetime.fromisoformat(scope.facts["now"]) if "now" in scope.facts else self.now
        return self.after(fact.removeprefix("relative:"), origin)

    def after(self, duration: object, origin: datetime) -> str:
        """Return the instant a duration after `origin`, by the graph's zone and calendar."""
        try:
            almanac = self.registry.almanac(self.program)
            return almanac.after(parse_duration(duration), origin).isoformat()
        except UnknownCalendar as error:
            raise Retry(FailureCode.ADAPTER_MISSING, str(error)) from None
        except InvalidInput as error:
            raise Fail(FailureCode.INVALID_CONFIG, str(error)) from None

    async def _subject(self) -> Record:
        if self.subject is None:
            raise Fail(FailureCode.SUBJECT_MISSING, "The instance has no subject.")
        if self.subject_record is None:
            async with self.lend() as db, asyncio.timeout(_LOAD_SECONDS):
                self.subject_record = await self.registry.read_subject(db, self.subject, self.owner)
        return self.subject_record

    async def _owner(self) -> Record:
        if self.owner_record is None:
            if self.registry.owner is None:
                raise Retry(
                    FailureCode.ADAPTER_MISSING, "Register the owner's fields: app.owner()."
                )
            async with self.lend() as db, asyncio.timeout(_LOAD_SECONDS):
                self.owner_record = await self.registry.owner.read(db, self.owner or "")
        if self.owner_record is None:
            raise Fail(FailureCode.INVALID_REFERENCE, f'The owner "{self.owner}" has no record.')
        return self.owner_record
