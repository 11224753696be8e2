"""The caller, what the application offers to graphs, and how it is doing."""

from durable.client.overview import Overview
from durable.payloads import Json
from durable.steps.app import App
from durable.web.access import Caller, ConfinedClient, CurrentCaller
from durable.web.api.routing import section
from durable.web.api.shapes import Acting

router = section("system")


@router.get("/me")
async def get_caller(caller: CurrentCaller) -> Caller:
    """Say who the credentials belong to."""
    return caller


@router.get("/catalogue")
def get_catalogue(client: ConfinedClient) -> dict[str, Json]:
    """Describe the step types, subject types, calendars, endpoints and lifecycles."""
    return (client.app or App()).catalogue()


@router.get("/catalogue/schema")
def get_graph_schema(client: ConfinedClient) -> dict[str, Json]:
    """Return the JSON Schema of a whole graph, for an editor."""
    return (client.app or App()).graph_schema()


@router.get("/overview")
async def get_overview(client: Acting, window: str = "24h") -> Overview:
    """Return the throughput and failures of the last `window`, the backlog and the workers."""
    return await client.overview(window)
