"""Starting instances, finding them and reading them."""

from datetime import datetime
from typing import Annotated, Self, TypeAlias

from fastapi import Depends, Query, Response
from pydantic import AwareDatetime, BaseModel, Field, model_validator

from durable.client.description import Description
from durable.client.instance import Instance
from durable.errors import ResultTimeout
from durable.machine.events import Event
from durable.machine.records import Status, Subject
from durable.machine.step_runs import StepRun
from durable.payloads import Json
from durable.store.instances import InstanceSummary
from durable.web.access import CurrentCaller
from durable.web.api.routing import section
from durable.web.api.shapes import (
    UNREPEATABLE,
    Acting,
    Body,
    Cursor,
    IdempotencyKey,
    Instant,
    Limit,
    Listing,
    SubjectPair,
    listing,
)

router = section("instances")

_LONGEST_WAIT = 60  # Proxies tend to drop a request that is silent for longer.


class _Starting(Body):
    definition: str
    priority: int = Field(default=0, description="A higher one is claimed sooner.")
    delay: float | str | None = Field(
        default=None, description='Seconds, or a duration such as "90s".'
    )
    not_before: Instant | None = None

    @model_validator(mode="after")
    def _one_time(self) -> Self:
        if self.delay is not None and self.not_before:
            raise ValueError("give delay or not_before, not both")
        return self

    @property
    def due(self) -> datetime | float | str | None:
        return self.not_before or self.delay


class Start(_Starting):
    input: Json = None
    subject: SubjectPair | None = None


class StartMany(_Starting):
    inputs: list[Json]


class Search(BaseModel):
    definition: str | None = None
    version: int | None = None
    status: Status | None = None
    node: str | None = Field(default=None, description="Where it stands, failed or was cancelled.")
    subject: str | None = Field(default=None, pattern=".:.", description="Such as invoice:42.")
    parent: str | None = None
    failure_code: str | None = None
    idempotency_key: str | None = None
    matching: str | None = Field(
        default=None, description="An id, key, subject or awaited correlation."
    )
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None


class History(Listing[Event]):
    """Entries, oldest first. Each says in `type` what it is."""


class Created(BaseModel):
    id: str


class CreatedMany(BaseModel):
    ids: list[str]


class Result(BaseModel):
    output: Json


class NoResultYet(BaseModel):
    message: str


async def _instance(client: Acting, id: str) -> Instance:
    return client.instance(id)


NamedInstance: TypeAlias = Annotated[Instance, Depends(_instance)]


@router.post("/instances", status_code=201)
async def start_instance(
    client: Acting, caller: CurrentCaller, body: Start, key: IdempotencyKey = None
) -> Created:
    """Start the current version of a definition. A repeated key returns the first instance."""
    instance = await client.start(
        body.definition,
        body.input,
        idempotency_key=key,
        subject=body.subject,
        by=caller.user,
        priority=body.priority,
        delay=body.due,
    )
    return Created(id=instance.id)


@router.post("/bulk/start", status_code=201, dependencies=UNREPEATABLE)
async def start_many(client: Acting, caller: CurrentCaller, body: StartMany) -> CreatedMany:
    """Start one instance for each input, all or none, and return their ids in the same order."""
    started = await client.start_many(
        body.definition, body.inputs, by=caller.user, priority=body.priority, delay=body.due
    )
    return CreatedMany(ids=[instance.id for instance in started])


@router.get("/instances")
async def search_instances(
    client: Acting,
    filters: Annotated[Search, Query()],
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Listing[InstanceSummary]:
    """Search instances, newest first. `since` and `until` bound the time they started."""
    given: dict[str, Json] = dict(filters, subject=Subject.from_key(filters.subject))
    found = await client.instances(**given, limit=limit, cursor=cursor)
    return listing(found)


@router.get("/instances/{id}")
async def describe_instance(instance: NamedInstance) -> Description:
    """Return an instance's status, node, variables and ending, and why it is not moving."""
    return await instance.describe()


@router.get("/instances/{id}/steps")
async def list_steps(
    instance: NamedInstance, limit: Limit = 100, cursor: Cursor = None
) -> Listing[StepRun]:
    """List the attempts so far, in order."""
    return listing(await instance.steps(limit=limit, cursor=cursor))


@router.get("/instances/{id}/graph")
async def get_instance_graph(instance: NamedInstance) -> dict[str, Json]:
    """Return the graph of the version that it runs now."""
    return await instance.graph()


@router.get("/instances/{id}/export")
async def export_instance(instance: NamedInstance) -> dict[str, Json]:
    """Return its history, graph and state as one document, for `durable replay`."""
    return await instance.export()


@router.get("/instances/{id}/history")
async def get_history(
    instance: NamedInstance, limit: Limit = 100, cursor: Cursor = None
) -> History:
    """Return the ordered record of all that has happened, and who made each change."""
    page = await instance.history(limit=limit, cursor=cursor)
    return History(items=page, next_cursor=page.next_cursor)


@router.get(
    "/instances/{id}/result",
    response_model=Result,
    responses={202: {"model": NoResultYet, "description": "It has not ended. Ask again."}},
)
async def get_result(
    instance: NamedInstance,
    wait: Annotated[float, Query(ge=0, le=_LONGEST_WAIT, description="Seconds to wait.")] = 0,
) -> Result | Response:
    """Return the output, or the error `instance_failed` or `instance_cancelled`."""
    try:
        return Result(output=await instance.result(wait))
    except ResultTimeout as late:
        body = NoResultYet(message=str(late)).model_dump_json()
        return Response(body, 202, media_type="application/json")
