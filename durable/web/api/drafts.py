"""Graphs in the making."""

from pydantic import BaseModel

from durable.client.drafting import Draft
from durable.client.publishing import Version
from durable.client.validating import validate
from durable.errors import Finding, InvalidGraph
from durable.web.access import ConfinedClient, CurrentCaller
from durable.web.api.routing import section
from durable.web.api.shapes import Acting, Body, Changed, Document, Key

router = section("drafts")


class Unsaved(Body):
    graph: Document
    subject_type: str | None = None


class NewDefinition(Unsaved):
    key: str
    name: str | None = None
    description: str | None = None


class Import(Body):
    template: Document
    key: str | None = None
    replace: bool = False


class Expecting(Body):
    """With a `checksum`, the call is refused if the draft is no longer that one."""

    checksum: str | None = None


class Edit(Body):
    """`checksum` is that of what was edited: the draft, or with no draft the current version."""

    graph: Document
    checksum: str | None = None
    name: str | None = None
    description: str | None = None


class Resolution(Body):
    values: list[str]


class Findings(BaseModel):
    """All that is wrong with a graph. It is valid if there is nothing."""

    findings: list[Finding]


@router.post("/validate")
def validate_graph(client: ConfinedClient, body: Unsaved) -> Findings:
    """Check a graph without storing it. The definitions that it starts are not looked up."""
    try:
        validate(body.graph, client.app, subject_type=body.subject_type)
    except InvalidGraph as error:
        return Findings(findings=error.findings)
    return Findings(findings=[])


@router.post("/definitions", status_code=201)
async def create_definition(client: Acting, body: NewDefinition) -> Draft:
    """Add a definition with this graph as its draft. Only the graph's structure is checked."""
    return await client.definitions.create(**dict(body))


@router.post("/import")
async def import_template(client: Acting, body: Import) -> Draft:
    """Make a draft of a template. Its flags block publishing until changed or resolved."""
    return await client.definitions.import_(**dict(body))


@router.post("/definitions/{key}/draft")
async def save_draft(client: Acting, key: Key, body: Edit) -> Draft:
    """Store the draft. Only the graph's structure is checked."""
    return await client.definitions.save_draft(key, **dict(body))


@router.get("/definitions/{key}/draft/findings")
async def validate_draft(client: Acting, key: Key) -> Findings:
    """Return all that keeps the draft from being published."""
    return Findings(findings=await client.definitions.validate(key))


@router.post("/definitions/{key}/draft/resolve")
async def resolve_flags(client: Acting, key: Key, body: Resolution) -> Draft:
    """Say that these flagged values are right here too."""
    return await client.definitions.resolve(key, body.values)


@router.post("/definitions/{key}/draft/publish")
async def publish_draft(
    client: Acting, caller: CurrentCaller, key: Key, body: Expecting = Expecting()
) -> Version:
    """Validate the draft and make it the current version."""
    return await client.definitions.publish(key, checksum=body.checksum, by=caller.user)


@router.post("/definitions/{key}/draft/discard")
async def discard_draft(client: Acting, key: Key, body: Expecting = Expecting()) -> Changed:
    """Delete the draft, and with it a definition that was never published."""
    return Changed(changed=await client.definitions.discard_draft(key, checksum=body.checksum))
