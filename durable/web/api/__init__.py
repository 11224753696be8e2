"""`/api/v1`: the calls of `Client`, as JSON over HTTP. It has no rule of its own."""

from functools import cache
from importlib.metadata import version

from fastapi import APIRouter, Request
from fastapi.openapi.utils import get_openapi

from durable.payloads import Json
from durable.web.api import (
    approvals,
    bulk,
    definitions,
    drafts,
    dry_runs,
    instances,
    interventions,
    system,
    triggers,
)
from durable.web.api.routing import Route
from durable.web.problems import ErrorBody

router = APIRouter(
    prefix="/api/v1",
    route_class=Route,
    responses={"default": {"model": ErrorBody, "description": "An error."}},
    generate_unique_id_function=lambda route: route.name,
)
# A request is tried against each route in turn, so the busiest come first.
for part in (
    instances,
    triggers,
    interventions,
    approvals,
    bulk,
    definitions,
    drafts,
    dry_runs,
    system,
):
    router.include_router(part.router)


@router.get("/openapi.json", tags=["system"])
def get_openapi_document(request: Request) -> dict[str, Json]:
    """Describe this API."""
    return _document() | {"servers": [{"url": request.scope.get("root_path") or "/"}]}


@cache
def _document() -> dict[str, Json]:
    document = get_openapi(title="durable", version=version("durable-graph"), routes=router.routes)
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}]}
