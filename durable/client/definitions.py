"""`client.definitions`: reading, comparing, retiring and exporting definitions."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, Unpack, get_args

import anyio.to_thread

from durable.client import folder_sync
from durable.client.drafting import Draft, Drafting
from durable.client.paging import Page, bad_cursor, check_limit, page_of
from durable.dry_runs.limiting import SECONDS
from durable.errors import InvalidInput, UnknownVersion
from durable.graph.diff import Diff, diff_graphs
from durable.graph.reading import GraphLike
from durable.graph.templates import Heading, read_template, write_template
from durable.payloads import Json
from durable.runtime.triggers.arming import rearm
from durable.steps.results import DurationLike
from durable.store import definitions, drafts, overlays, versions
from durable.store.definitions import DefinitionStatus, DefinitionSummary, Stored
from durable.store.overlays import NodeCounts
from durable.store.versions import VersionSummary

if TYPE_CHECKING:
    from durable.dry_runs.calls import Request
    from durable.dry_runs.results import DryRun, Exploration
    from durable.dry_runs.scenario import Given

VersionName: TypeAlias = int | Literal["draft"]
Side: TypeAlias = "VersionName | GraphLike"


@dataclass(frozen=True, slots=True)
class Definition(DefinitionSummary):
    """A definition with its current `graph` and that graph's `checksum`, and its `draft`."""

    graph: dict[str, Json] | None
    checksum: str | None
    draft: Draft | None


class Definitions(Drafting):
    """The definitions of the application, or of the owner that the client is confined to.

    For each key an owner reads its own, or else the application's. It changes only its own.
    """

    async def get(self, key: str) -> Definition:
        """Return a definition with its current graph and its draft."""
        stored = await self._find(key)
        summary = stored.summary
        graph = (await self._content(stored, summary.version))[0] if summary.version else None
        draft = await drafts.load(self._session.db, stored.id, None) if summary.has_draft else None
        return Definition(
            **asdict(summary),
            graph=graph,
            checksum=stored.checksum,
            draft=await self._shown(key, draft, None) if draft else None,
        )

    async def versions(self, key: str) -> list[VersionSummary]:
        """List a definition's draft and versions, newest first."""
        stored = await self._find(key)
        seen = stored.summary.has_draft
        found = await versions.of_definition(self._session.db, stored.id, with_draft=seen)
        own = (stored.summary.owner or "") == self._owner
        return found if own else [replace(version, published_by=None) for version in found]

    async def retire(self, key: str) -> bool:
        """Stop all new starts. Live instances finish. False if it was retired already.

        An owner that retires its own goes back to the application's, if there is one.
        """
        return await self._set_status(key, "retired")

    async def activate(self, key: str) -> bool:
        """Let a retired definition start again, on its current version. False if it was active."""
        return await self._set_status(key, "active")

    async def diff(self, key: str, old: "Side | None" = None, new: "Side | None" = None) -> Diff:
        """Compare two graphs, each a version's number, "draft", or a graph or template.

        By default `new` is the draft, or else the current version, and `old` is the version
        that comes before `new`. Before the first comes an empty graph.
        """
        stored = await self._find(key)
        current = stored.summary.version or 0
        if new is None:
            new = "draft" if stored.summary.has_draft else current
        after = await self._side(stored, new)
        if old is None:
            old = (new - 1 if isinstance(new, int) else current) or {"nodes": []}
        return diff_graphs(await self._side(stored, old), after)

    async def export(self, key: str, version: VersionName | None = None) -> dict[str, Json]:
        """Return a template of a version, as JSON. By default it is the current one, if any."""
        stored = await self._find(key)
        summary = stored.summary
        chosen = (summary.version or "draft") if version is None else version
        graph, subject_type = await self._content(stored, chosen)
        heading = Heading(
            key=key, name=summary.name, subject_type=subject_type, description=summary.description
        )
        return write_template(heading, graph)

    async def overlay(self, key: str, version: int | None = None) -> dict[str, NodeCounts]:
        """Count a version's running, waiting and failed instances, for each node that has any.

        An owner counts only its own. One that no worker has begun is running at its trigger. A
        node of an inline graph is "<map>.<node>" or "<parallel>.<branch>.<node>".
        """
        stored = await self._find(key)
        number = (stored.summary.version or 1) if version is None else version
        compiled = await self._session.programs.get(await self._version_id(stored, number))
        db = self._session.db
        return await overlays.read(db, compiled.id, key, compiled.program, self._owner)

    async def dry_run(
        self,
        key: str,
        input: object = None,
        *,
        version: VersionName | None = None,
        timeout: DurationLike = SECONDS,
        **given: Unpack["Given"],
    ) -> "DryRun":
        """Walk a version as `durable.dry_run` does: by default the draft, if there is one.

        The definitions that it starts are walked too, as this client would start them.
        """
        request = await self._to_walk(key, version, input, timeout, given)
        return await anyio.to_thread.run_sync(request.dry_run, abandon_on_cancel=True)

    async def explore(
        self,
        key: str,
        input: object = None,
        *,
        version: VersionName | None = None,
        timeout: DurationLike = SECONDS,
        **given: Unpack["Given"],
    ) -> "Exploration":
        """Take every branch of a version, as `durable.explore` does. See `dry_run`."""
        request = await self._to_walk(key, version, input, timeout, given)
        return await anyio.to_thread.run_sync(request.explore, abandon_on_cancel=True)

    async def sync(self, folder: Path) -> list[folder_sync.SyncedFile]:
        """Publish a folder's graphs and templates, or one file, and say what became of each.

        Children go before their parents. A bad file stops no other, and nothing is retired.
        """
        self._publisher.check_source(folder)
        return await folder_sync.sync(self._publisher, folder)

    async def list(
        self, *, status: DefinitionStatus | None = None, limit: int = 100, cursor: str | None = None
    ) -> Page[DefinitionSummary]:
        """List definitions by key. A client that is not confined gets those of every owner too."""
        if status not in (None, *get_args(DefinitionStatus)):
            raise InvalidInput(f"status is draft, active or retired, not {status!r:.60}.")
        check_limit(limit)
        db = await self._session.ready()
        found = await definitions.page(db, self._owner, status, _after(cursor), limit + 1)
        return page_of(found, limit, _cursor)

    async def _set_status(self, key: str, status: DefinitionStatus) -> bool:
        async with self._locked(key) as (stored, conn):
            if stored.version_id is None:
                raise UnknownVersion(f'"{key}" has only a draft. Publish it, or discard it.')
            if stored.summary.status == status:
                return False
            await definitions.set_status(self._session.db, stored.id, status, conn)
            await rearm(self._session.db, conn, stored.id)
        return True

    async def _to_walk(
        self,
        key: str,
        version: VersionName | None,
        input: object,
        timeout: DurationLike,
        given: "Given",
    ) -> "Request":
        from durable.client import dry_runs  # It is slow to import, and few programs need it.

        stored = await self._find(key)
        if version is None:
            version = "draft" if stored.summary.has_draft else stored.summary.version
        content = await self._content(stored, version)
        draft_of = key if version == "draft" else None
        return dry_runs.request(self._publisher, content, draft_of, input, timeout, given)

    async def _side(self, stored: Stored, side: Side) -> dict[str, Json]:
        if isinstance(side, int | str):
            return (await self._content(stored, side))[0]
        return read_template(side).graph

    async def _content(self, stored: Stored, version: object) -> tuple[dict[str, Json], str | None]:
        """Return a version's graph and subject type."""
        if version == "draft":
            draft = await self._draft(stored, None)
            return draft.graph, draft.subject_type
        version_id = await self._version_id(stored, version)
        *_, subject_type, graph = await definitions.load_version(self._session.db, version_id, None)
        return graph, subject_type

    async def _version_id(self, stored: Stored, number: object) -> int:
        if type(number) is not int:
            raise InvalidInput(f"A version is a whole number, not {number!r:.60}.")
        db, latest = self._session.db, stored.summary.version or 0
        if 0 < number <= latest and (id := await versions.find(db, stored.id, number)):
            return id
        known = f"Its latest is {latest}." if latest else "It has never been published."
        raise UnknownVersion(f'"{stored.summary.key}" has no such version. {known}')


def _cursor(last: DefinitionSummary) -> str:
    return f"{last.key}\0{last.owner or ''}".encode().hex()


def _after(cursor: str | None) -> tuple[str, str]:
    try:
        key, owner = bytes.fromhex("00" if cursor is None else cursor).decode().split("\0")
    except (TypeError, ValueError):
        raise bad_cursor(cursor) from None
    return key, owner
