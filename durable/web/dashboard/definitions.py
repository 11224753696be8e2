"""Definitions: the list, and each one's graph, versions and changes."""

from dataclasses import dataclass, replace
from typing import Annotated, TypeAlias

from fastapi import Depends, Response

from durable.client.client import Client
from durable.client.definitions import Definition, VersionName
from durable.graph.builtins.fans import children_of
from durable.machine.program import branch_name
from durable.payloads import Json
from durable.web.dashboard import pictures
from durable.web.dashboard.pages import CurrentPage, Page, number_field, page_router

_IN_A_PAGE = 100

router = page_router("/definitions")


@dataclass(frozen=True, slots=True)
class Opened:
    """A definition, with the client through which it is that one and no other owner's."""

    page: Page
    client: Client
    definition: Definition

    @property
    def key(self) -> str:
        """The definition's key."""
        return self.definition.key

    @property
    def owner(self) -> str | None:
        """The tenant that links must name, because the caller's own client would not find it."""
        return None if self.page.caller.owner else self.client.owner

    @property
    def editable(self) -> bool:
        """Whether the caller may change it. An owner can only read the application's."""
        return self.page.caller.may_write and self.definition.owner == self.client.owner

    def url(self, *parts: str, **query: object) -> str:
        """Return the address of one of its pages."""
        return self.page.url("definitions", self.key, *parts, owner=self.owner, **query)

    def version(self, text: str | None, default: VersionName | None = None) -> VersionName:
        """Read a version's name. With none and no default, it is the current one, if any."""
        if text == "draft":
            return "draft"
        number = number_field(text, "version")
        return (default or self.definition.version or "draft") if number is None else number

    async def graph(self, version: VersionName) -> dict[str, Json]:
        """Return a version's graph."""
        graph: dict[str, Json] = (await self.client.definitions.export(self.key, version))["graph"]
        return graph

    async def again(self) -> "Opened":
        """Return it as it stands after a change."""
        return replace(self, definition=await self.client.definitions.get(self.key))

    async def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        """Fill a template of one of its pages."""
        versions = await self.client.definitions.versions(self.key)
        return await self.page.render(template, status, opened=self, versions=versions, **values)


async def _open(page: CurrentPage, key: str, owner: str | None = None) -> Opened:
    client = page.of_owner(owner)
    if owner and (await client.definitions.get(key)).owner is None:
        client = page.client
    return Opened(page, client, await client.definitions.get(key))


OpenDefinition: TypeAlias = Annotated[Opened, Depends(_open)]


@router.get("")
async def listing(page: CurrentPage, cursor: str | None = None) -> Response:
    """List definitions by key."""
    found = await page.client.definitions.list(limit=_IN_A_PAGE, cursor=cursor)
    return await page.render("definitions", found=found, cursor=cursor)


@router.get("/{key}")
async def graph(opened: OpenDefinition, version: str | None = None) -> Response:
    """Draw a version, with a count of the instances at each node."""
    shown = opened.version(version)
    graph = await opened.graph(shown)
    overlay = {} if shown == "draft" else await opened.client.definitions.overlay(opened.key, shown)

    def link(name: str, status: str) -> str:
        definition, node = _place(opened.key, graph, name)
        filters = {"definition": definition, "version": shown, "node": node, "status": status}
        return opened.page.url("instances", **filters, owner=opened.owner)

    picture = pictures.of_counts(graph, overlay, link)
    return await opened.render("graph", shown=shown, picture=picture, overlay=overlay, link=link)


@router.get("/{key}/versions")
async def versions(opened: OpenDefinition) -> Response:
    """List the versions, newest first."""
    return await opened.render("versions")


@router.get("/{key}/changes")
async def changes(opened: OpenDefinition, old: str = "", new: str = "") -> Response:
    """Draw and list what differs between two versions: by default, the latest two."""
    definition = opened.definition
    later = opened.version(new, "draft" if definition.has_draft else None)
    previous = (definition.version or 0) if later == "draft" else later - 1
    earlier = opened.version(old) if old else previous
    before = await opened.graph(earlier) if earlier else {"nodes": []}
    after = await opened.graph(later)
    diff = await opened.client.definitions.diff(opened.key, before, after)
    picture = pictures.of_diff(before, after, diff)
    return await opened.render("changes", old=earlier, new=later, diff=diff, picture=picture)


def _place(definition: str, graph: dict[str, Json], name: str) -> tuple[str, str | None]:
    """Return the filters that find the instances which an overlay counts under a name."""
    for node in graph["nodes"]:
        if node["id"] == name:  # An instance that no worker has begun has no node yet.
            return definition, None if node["type"] == "trigger" else name
        for branch, child in children_of(node["type"], node.get("config") or {}).items():
            inline = branch_name(node["id"], branch)
            if name.startswith(f"{inline}."):
                return _place(f"{definition}/{inline}", child["graph"], name[len(inline) + 1 :])
    return definition, name
