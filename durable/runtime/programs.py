"""Compiled versions. A version never changes, so each is compiled once in a process."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from durable.errors import ReplayMismatch, UnknownVersion
from durable.graph.inputs import compile_inputs
from durable.graph.parsing import parse_graph
from durable.graph.triggers import Trigger, parse_trigger
from durable.machine.events import Event
from durable.machine.program import Program, compile_graph
from durable.machine.replay import moves
from durable.payloads import Json
from durable.store import definitions, versions
from durable.store.database import Connection, Database

_MOST_KEPT = 1_000


@dataclass(frozen=True)
class Compiled:
    """A stored version, ready to run."""

    id: int
    definition: str
    number: int
    subject_type: str | None
    graph: Json
    program: Program

    @cached_property
    def trigger(self) -> Trigger:
        """How it starts."""
        return parse_trigger(self.program.trigger.config)

    @cached_property
    def check_input(self) -> Callable[[Json], None]:
        """Raises `InvalidInput` unless its argument is what the trigger declares."""
        return compile_inputs(self.program.trigger.config)

    def check_same_subject(self, other: "Compiled") -> None:
        """Raise `ReplayMismatch` unless an instance of this version has what the other is about."""
        if other.subject_type != self.subject_type:
            own, theirs = (version.subject_type or "no subject" for version in (self, other))
            raise ReplayMismatch(f"It is about {own}, and that version is about {theirs}.")


class Programs:
    """A bounded cache of compiled versions."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._compiled: dict[int, Compiled] = {}
        self._numbered: dict[tuple[int, int], int] = {}
        self._loading = asyncio.Lock()

    async def get(self, version_id: int, conn: "Connection | None" = None) -> Compiled:
        """Return a version, loading it if need be."""
        if compiled := self._compiled.get(version_id):
            return compiled
        if conn:  # It must not queue behind a load that is waiting for a connection.
            return await self._load(version_id, conn)
        async with self._loading:  # A claim brings many instances of a version at once.
            return self._compiled.get(version_id) or await self._load(version_id, None)

    async def numbered(
        self, beside: Compiled, number: int, conn: "Connection | None" = None
    ) -> Compiled:
        """Return another version of the same definition, or raise `UnknownVersion`."""
        if (beside.id, number) not in self._numbered:
            found, latest = await versions.find_beside(self._db, beside.id, number, conn)
            if found is None:
                raise UnknownVersion(
                    f'"{beside.definition}" has no version {number}. Its latest is {latest}.'
                )
            if len(self._numbered) >= _MOST_KEPT:
                self._numbered.clear()
            self._numbered[beside.id, number] = found
        return await self.get(self._numbered[beside.id, number], conn)

    async def first(self, current: Compiled, history: Sequence[Event]) -> Compiled:
        """Return the version that a history began on."""
        moved = moves(history)
        return await self.numbered(current, moved[0].from_version) if moved else current

    async def _load(self, version_id: int, conn: "Connection | None") -> Compiled:
        key, number, subject_type, graph = await definitions.load_version(
            self._db, version_id, conn
        )
        compiled = Compiled(
            version_id, key, number, subject_type, graph, compile_graph(parse_graph(graph))
        )
        if len(self._compiled) >= _MOST_KEPT:
            del self._compiled[next(iter(self._compiled))]
        self._compiled[version_id] = compiled
        return compiled
