"""The calls of `client.definitions` that edit and publish drafts."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from durable.client.arguments import check_key
from durable.client.publishing import Publisher, Startable, Version, check_heading
from durable.errors import (
    DefinitionConflict,
    Finding,
    InvalidGraph,
    InvalidInput,
    UnknownDefinition,
    UnknownVersion,
    did_you_mean,
)
from durable.graph import reading
from durable.graph.flags import Flag, flags_in, unresolved
from durable.graph.reading import GraphLike
from durable.graph.templates import read_structure, read_template
from durable.payloads import Json
from durable.store import definitions, drafts
from durable.store.database import Connection
from durable.store.definitions import Stored
from durable.store.drafts import StoredDraft

_HOW_TO_KEEP = "resolve its flag to keep it"


@dataclass(frozen=True, slots=True)
class Draft:
    """A graph in the making. Pass `checksum` to the next save. `flags` block publishing."""

    key: str
    graph: dict[str, Json]
    checksum: str
    subject_type: str | None
    flags: list[Flag]


class Drafting:
    """The part of `Definitions` that is about drafts. An owner's calls reach only its own."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._session = publisher.session
        self._owner = publisher.owner

    async def create(
        self,
        key: str,
        graph: GraphLike,
        *,
        name: str | None = None,
        description: str | None = None,
        subject_type: str | None = None,
    ) -> Draft:
        """Add a definition with this graph as its draft. Only the graph's structure is checked.

        An owner may use a key of the application's. Raises `DefinitionConflict` if it has it too.
        """
        heading = check_heading(key, name, description, subject_type)
        document = self._read(graph)
        db = await self._session.ready()
        async with db.transaction() as conn:
            stored = await definitions.lock_or_add(db, self._owner, heading, conn)
            if stored.version_id or stored.summary.has_draft:
                raise DefinitionConflict(
                    f'The definition "{key}" exists. Edit it with save_draft, or use another key.'
                )
            draft = StoredDraft(document, reading.checksum(document), subject_type)
            return await self._save(stored, draft, conn)

    async def save_draft(
        self,
        key: str,
        graph: GraphLike,
        *,
        checksum: str | None = None,
        name: str | None = None,
        description: str | None = None,
    ) -> Draft:
        """Store a definition's draft. Only the graph's structure is checked.

        `checksum` is that of what was edited: the draft, or with no draft the current version.
        If that has changed since, or there is a draft and no checksum, this raises
        `DefinitionConflict` and overwrites nothing.
        """
        heading = check_heading(key, name, description)
        document = self._read(graph)
        digest, db = reading.checksum(document), self._session.db
        async with self._locked(key) as (stored, conn):
            if old := await drafts.load(db, stored.id, conn):
                draft = replace(old, graph=document, checksum=digest)
                fresh = old.checksum in (checksum, digest)
            else:
                draft = StoredDraft(document, digest, stored.summary.subject_type)
                fresh = checksum in (None, stored.checksum)
            if not fresh:
                raise _stale(key, checksum)
            await definitions.lock_or_add(db, self._owner, heading, conn)
            return await self._save(stored, draft, conn)

    async def discard_draft(self, key: str, *, checksum: str | None = None) -> bool:
        """Delete the draft, and with it a definition that was never published. False if none.

        With `checksum`, it raises `DefinitionConflict` if the draft is no longer that one.
        """
        async with self._locked(key) as (stored, conn):
            draft = await drafts.load(self._session.db, stored.id, conn)
            if draft and checksum not in (None, draft.checksum):
                raise _stale(key, checksum)
            await drafts.delete(self._session.db, stored.id, conn)
        return draft is not None

    async def import_(
        self, template: Mapping[str, Any] | Path, *, key: str | None = None, replace: bool = False
    ) -> Draft:
        """Make a draft of a template, under its own key or `key`, and add the definition if new.

        Its user ids, calendars and missing children are flagged, and block publishing until they
        are changed or resolved. A different draft raises `DefinitionConflict` unless `replace`.
        """
        self._publisher.check_source(template)
        read = read_template(template)
        if read.heading is None:
            raise InvalidInput(
                'This is a bare graph. A template has "definition" and "graph", as `export` '
                "writes them. Publish a graph, or save it as a draft."
            )
        heading = read.heading.model_copy(update={} if key is None else {"key": check_key(key)})
        flagged = frozenset((flag.kind, flag.value) for flag in flags_in(read.graph))
        draft = StoredDraft(read.graph, reading.checksum(read.graph), heading.subject_type, flagged)
        db = await self._session.ready()
        async with db.transaction() as conn:
            stored = await definitions.lock_or_add(db, self._owner, heading, conn)
            old = await drafts.load(db, stored.id, conn)
            if old and old.checksum != draft.checksum and not replace:
                raise DefinitionConflict(
                    f'"{heading.key}" has a draft, which this would overwrite. '
                    "Import under another key, or choose to replace it."
                )
            return await self._save(stored, draft, conn)

    async def resolve(self, key: str, values: Iterable[str]) -> Draft:
        """Say that these flagged values are right here too, wherever the draft has them."""
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InvalidInput('resolve takes a list of flags\' values, such as ["u1"].')
        kept = list(values)
        async with self._locked(key) as (stored, conn):
            draft = await self._draft(stored, conn)
            named = {flag.value for flag in flags_in(draft.graph)}
            for value in kept:
                if not isinstance(value, str) or value not in named:
                    raise InvalidInput(
                        f'No flag of "{key}" has the value {value!r:.60}.'
                        + did_you_mean(str(value), named)
                    )
            left = frozenset(pair for pair in draft.unreviewed if pair[1] not in kept)
            return await self._save(stored, replace(draft, unreviewed=left), conn)

    async def validate(self, key: str) -> list[Finding]:
        """Return all that keeps the draft from being published, its open flags included."""
        return await self._findings(key, await self._draft(await self._find(key), None), None)

    async def publish(
        self, key: str, *, checksum: str | None = None, by: str | None = None
    ) -> Version:
        """Validate the draft and make it the current version. Raises `InvalidGraph`.

        With `checksum`, it raises `DefinitionConflict` if the draft is no longer that one.
        """
        async with self._locked(key) as (stored, conn):
            draft = await self._draft(stored, conn)
            if checksum not in (None, draft.checksum):
                raise _stale(key, checksum)
            if findings := await self._findings(key, draft, conn):
                raise InvalidGraph(findings)
            version = await self._publisher.make_current(
                stored, draft.graph, draft.subject_type, by, conn
            )
            await drafts.delete(self._session.db, stored.id, conn)
        return version

    def _read(self, graph: GraphLike) -> dict[str, Json]:
        self._publisher.check_source(graph)
        return read_structure(graph)

    async def _find(self, key: str, conn: "Connection | None" = None) -> Stored:
        db = await self._session.ready()
        if stored := await definitions.find(db, self._owner, check_key(key), conn):
            return stored
        hint = did_you_mean(key, await self._publisher.startable(conn))
        raise UnknownDefinition(
            f'No definition has the key "{key}".{hint} `durable definitions` lists them.'
        )

    @asynccontextmanager
    async def _locked(self, key: str) -> AsyncIterator[tuple[Stored, Connection]]:
        db = await self._session.ready()
        async with db.transaction() as conn:
            stored = await definitions.lock(db, self._owner, check_key(key), conn)
            if stored is None:
                await self._find(key, conn)
                raise UnknownDefinition(
                    f'"{self._owner}" has no "{key}" of its own, and cannot change the '
                    "application's. Create one under the same key to use instead."
                )
            yield stored, conn

    async def _draft(self, stored: Stored, conn: "Connection | None") -> StoredDraft:
        seen = stored.summary.has_draft
        if seen and (draft := await drafts.load(self._session.db, stored.id, conn)):
            return draft
        raise UnknownVersion(f'"{stored.summary.key}" has no draft. Save or import one first.')

    async def _save(self, stored: Stored, draft: StoredDraft, conn: Connection) -> Draft:
        await drafts.save(self._session.db, stored.id, draft, conn)
        return await self._shown(stored.summary.key, draft, conn)

    async def _shown(self, key: str, draft: StoredDraft, conn: "Connection | None") -> Draft:
        startable = await self._publisher.startable(conn) if draft.unreviewed else {}
        flags = _open_flags(draft, startable | {key: None})
        return Draft(key, draft.graph, draft.checksum, draft.subject_type, flags)

    async def _findings(
        self, key: str, draft: StoredDraft, conn: "Connection | None"
    ) -> list[Finding]:
        startable = await self._publisher.startable(conn) | {key: draft.subject_type}
        flags = _open_flags(draft, startable)
        return self._publisher.findings(
            draft.graph, draft.subject_type, startable, flags, _HOW_TO_KEEP
        )


def _open_flags(draft: StoredDraft, startable: Startable) -> list[Flag]:
    # By value and not by place, so that renaming or copying a node resolves nothing.
    flags = flags_in(draft.graph) if draft.unreviewed else []
    return unresolved((f for f in flags if (f.kind, f.value) in draft.unreviewed), startable)


def _stale(key: str, checksum: str | None) -> DefinitionConflict:
    cause = "has a draft" if checksum is None else "has changed since that checksum was read"
    return DefinitionConflict(
        f'"{key}" {cause}. Get it again, and pass the checksum that it has now.'
    )
