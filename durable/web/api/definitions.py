"""Definitions and their versions."""

from typing import Annotated, Literal, TypeAlias

from fastapi import Query

from durable.client.definitions import Definition
from durable.client.publishing import Version
from durable.graph.diff import Diff
from durable.payloads import Json
from durable.store.definitions import DefinitionStatus, DefinitionSummary
from durable.store.overlays import NodeCounts
from durable.store.versions import VersionSummary
from durable.web.access import CurrentCaller
from durable.web.api.routing import section
from durable.web.api.shapes import (
    Acting,
    Body,
    Changed,
    Cursor,
    Document,
    Key,
    Limit,
    Listing,
    listing,
)

router = section("definitions")

VersionName: TypeAlias = Annotated[int | Literal["draft"] | None, Query()]


class NewVersion(Body):
    graph: Document
    subject_type: str | None = None


@router.get("/definitions")
async def list_definitions(
    client: Acting,
    status: DefinitionStatus | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Listing[DefinitionSummary]:
    """List definitions by key."""
    return listing(await client.definitions.list(status=status, limit=limit, cursor=cursor))


@router.get("/definitions/{key}")
async def get_definition(client: Acting, key: Key) -> Definition:
    """Return a definition with its current graph and its draft."""
    return await client.definitions.get(key)


@router.get("/definitions/{key}/versions")
async def list_versions(client: Acting, key: Key) -> Listing[VersionSummary]:
    """List the draft and every version, newest first."""
    return listing(await client.definitions.versions(key))


@router.post("/definitions/{key}/versions")
async def publish_graph(
    client: Acting, caller: CurrentCaller, key: Key, body: NewVersion
) -> Version:
    """Validate a graph and make it current, adding the definition if it is new."""
    return await client.publish(key, body.graph, subject_type=body.subject_type, by=caller.user)


@router.post("/definitions/{key}/retire")
async def retire_definition(client: Acting, key: Key) -> Changed:
    """Stop all new starts. Live instances finish."""
    return Changed(changed=await client.definitions.retire(key))


@router.post("/definitions/{key}/activate")
async def activate_definition(client: Acting, key: Key) -> Changed:
    """Let a retired definition start again."""
    return Changed(changed=await client.definitions.activate(key))


@router.get("/definitions/{key}/diff")
async def diff_versions(
    client: Acting, key: Key, old: VersionName = None, new: VersionName = None
) -> Diff:
    """Compare two versions: by default the draft, or else the current one, with the one before."""
    return await client.definitions.diff(key, old, new)


@router.get("/definitions/{key}/export")
async def export_definition(
    client: Acting, key: Key, version: VersionName = None
) -> dict[str, Json]:
    """Return a version as a template, which holds its graph. By default it is the current one."""
    return await client.definitions.export(key, version)


@router.get("/definitions/{key}/overlay")
async def get_overlay(
    client: Acting, key: Key, version: int | None = None
) -> dict[str, NodeCounts]:
    """Count a version's running, waiting and failed instances, by node."""
    return await client.definitions.overlay(key, version)
