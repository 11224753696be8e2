"""Trying a version with no effects."""

from collections import Counter

from fastapi import Response

from durable.machine.step_runs import edges_taken
from durable.web.dashboard import pictures
from durable.web.dashboard.definitions import OpenDefinition
from durable.web.dashboard.pages import json_field, page_router

router = page_router("/definitions/{key}/dry-run")


@router.get("")
async def blank(opened: OpenDefinition, version: str | None = None) -> Response:
    """Ask what to walk, and with what."""
    shown = opened.version(version, "draft" if opened.definition.has_draft else None)
    picture = pictures.of_findings(await opened.graph(shown), [])
    return await opened.render("dry_run", form={}, shown=shown, run=None, picture=picture)


@router.post("")
async def walk(opened: OpenDefinition) -> Response:
    """Walk a version, and light the way that it took."""
    form = await opened.page.form()
    shown = opened.version(form.get("version"))
    run = await opened.client.definitions.dry_run(
        opened.key,
        json_field(form, "input"),
        version=shown,
        assume=json_field(form, "assumptions"),
        subject_fields=json_field(form, "subject"),
        by=opened.page.caller.user,
    )
    way = Counter(run.path), edges_taken(run.steps), (run.node, run.status)
    picture = pictures.of_run(await opened.graph(shown), *way, lambda _: None)
    return await opened.render("dry_run", form=form, shown=shown, run=run, picture=picture)
