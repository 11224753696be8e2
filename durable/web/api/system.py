"""The caller, what the application offers to graphs, how it is doing, and its upkeep."""

from durable.client.doctor import Checkup
from durable.client.overview import Overview
from durable.payloads import Json
from durable.runtime.operations.pruning import Pruned
from durable.steps.app import App
from durable.web.access import Caller, ConfinedClient, CurrentCaller
from durable.web.api.routing import section
from durable.web.api.shapes import Acting, Body

router = section("system")


class Pruning(Body):
    """`older_than` is a duration such as "90d", or one for each outcome that is to go."""

    older_than: str | dict[str, str]
    dry_run: bool = False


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


@router.get("/doctor")
async def get_checkup(client: Acting, patience: str = "1m") -> Checkup:
    """Look for what keeps instances from moving or puts them at risk, each with its remedy."""
    return await client.doctor(patience=patience)


@router.post("/prune")
async def prune(client: Acting, body: Pruning) -> Pruned:
    """Delete the instances that ended this long ago, for good. An owner's caller is refused."""
    return await client.prune(body.older_than, dry_run=body.dry_run)
