"""Walking a graph with no effects."""

from typing import Literal

from pydantic import Field

from durable.dry_runs.results import DryRun, Exploration
from durable.payloads import Json
from durable.web.access import CurrentCaller
from durable.web.api.routing import section
from durable.web.api.shapes import Acting, Body, Key

router = section("drafts")


class Scenario(Body):
    """It is walked as if the caller had started it."""

    input: Json = None
    version: int | Literal["draft"] | None = Field(
        default=None, description="By default, any draft."
    )
    assume: dict[str, Json] | None = Field(default=None, examples=[{"charge": "declined"}])
    subject_fields: dict[str, Json] | None = None
    owner_fields: dict[str, Json] | None = None
    at: str | None = Field(default=None, description="When it starts, in ISO 8601.")
    max_items: int | None = None


@router.post("/definitions/{key}/dry-run")
async def dry_run(
    client: Acting, caller: CurrentCaller, key: Key, body: Scenario = Scenario()
) -> DryRun:
    """Say what an instance would do. No handler runs, and nothing is stored."""
    return await client.definitions.dry_run(key, **dict(body), by=caller.user)


@router.post("/definitions/{key}/explore")
async def explore(
    client: Acting, caller: CurrentCaller, key: Key, body: Scenario = Scenario()
) -> Exploration:
    """Make dry runs that together take every edge that can be reached."""
    return await client.definitions.explore(key, **dict(body), by=caller.user)
