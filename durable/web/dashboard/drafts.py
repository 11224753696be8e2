"""Editing a draft as JSON. Whatever is refused, the page that answers still has the text."""

from contextlib import suppress

from fastapi import Response

from durable.drawing.figures import figures_of
from durable.errors import DefinitionConflict, Finding, InvalidGraph
from durable.graph.reading import read_text
from durable.payloads import Json
from durable.web.dashboard import pictures
from durable.web.dashboard.definitions import OpenDefinition, Opened
from durable.web.dashboard.excerpts import editable
from durable.web.dashboard.pages import CurrentPage, page_router

_FIRST_GRAPH = {
    "nodes": [
        {"id": "start", "type": "trigger", "config": {"trigger": "manual"}},
        {"id": "done", "type": "end"},
    ],
    "edges": [{"from": "start", "to": "done"}],
}

router = page_router("/definitions")


@router.post("")
async def create(page: CurrentPage) -> Response:
    """Add a definition, and open its draft."""
    form = await page.form()
    key, subject_type = form.get("key", "").strip(), form.get("subject_type", "").strip() or None
    create = page.client.definitions.create
    await create(key, _FIRST_GRAPH, name=form.get("name"), subject_type=subject_type)
    return page.go("definitions", key, "draft")


@router.get("/{key}/draft")
async def editor(opened: OpenDefinition) -> Response:
    """Show the draft with its findings, or with no draft the current version to begin from."""
    graph, checksum = _latest(opened)
    has_draft = opened.definition.has_draft
    findings = await opened.client.definitions.validate(opened.key) if has_draft else []
    return await _editor(opened, 200, editable(graph), checksum, graph, findings)


@router.post("/{key}/draft")
async def save(opened: OpenDefinition) -> Response:
    """Save the text, and then do what the button says."""
    page, definitions, form = opened.page, opened.client.definitions, await opened.page.form()
    # With no checksum at all, a save would replace a version that the editor never saw.
    text, checksum = form.get("graph", ""), form.get("overwrite") or form.get("checksum", "none")
    graph = None
    try:
        graph = read_text(text)
        checksum = (await definitions.save_draft(opened.key, graph, checksum=checksum)).checksum
        if "keep" in form:
            await definitions.resolve(opened.key, [form["keep"]])
        if form.get("then") == "publish":
            await definitions.publish(opened.key, checksum=checksum, by=page.caller.user)
            return page.go("definitions", opened.key, owner=opened.owner, did="publish")
    except InvalidGraph as error:
        return await _editor(await opened.again(), 422, text, checksum, graph, error.findings)
    except DefinitionConflict:
        opened = await opened.again()
        theirs, newer = _latest(opened)
        conflict = {"checksum": newer, "diff": await definitions.diff(opened.key, theirs, graph)}
        return await _editor(opened, 409, text, checksum, graph, [], conflict)
    following = form["then"] if form.get("then") in ("dry-run", "changes") else "draft"
    return page.go("definitions", opened.key, following, owner=opened.owner, did="save")


@router.post("/{key}/discard")
async def discard(opened: OpenDefinition) -> Response:
    """Delete the draft, if it is still the one that the caller was looking at."""
    checksum = (await opened.page.form()).get("checksum", "none")
    await opened.client.definitions.discard_draft(opened.key, checksum=checksum)
    if opened.definition.version is None:
        return opened.page.go("definitions", did="discard")
    return opened.page.go("definitions", opened.key, owner=opened.owner, did="discard")


def _latest(opened: Opened) -> tuple[Json, str | None]:
    source = opened.definition.draft or opened.definition
    return source.graph, source.checksum


async def _editor(
    opened: Opened,
    status: int,
    text: str,
    checksum: str | None,
    graph: Json,
    findings: list[Finding],
    conflict: object = None,
) -> Response:
    picture = None
    with suppress(InvalidGraph):  # Nothing in it can be read as a graph.
        if graph is not None and figures_of(graph):
            picture = pictures.of_findings(graph, findings)
    return await opened.render(
        "draft",
        status,
        text=text,
        checksum=checksum,
        unsaved=status != 200 and (graph is None or graph != _latest(opened)[0]),
        findings=findings,
        conflict=conflict,
        picture=picture,
    )
