"""Events, schedules and the addresses of webhooks."""

from pydantic import BaseModel, Field

from durable.payloads import Json
from durable.store.triggers.hooks import Hook
from durable.store.triggers.schedules import Schedule
from durable.web.access import WRITERS_ONLY, CurrentCaller
from durable.web.api.routing import section
from durable.web.api.shapes import (
    UNREPEATABLE,
    Acting,
    Body,
    IdempotencyKey,
    Key,
    Listing,
    SubjectPair,
    listing,
)

router = section("triggers")


class Emit(Body):
    event: str
    payload: Json = None
    correlation: str | int | None = None
    subject: SubjectPair | None = None


class KeyedEmit(Emit):
    idempotency_key: str | None = None


class EmitMany(Body):
    events: list[KeyedEmit]


class Touch(Body):
    subject: SubjectPair


class NewSecret(Body):
    secret: str | None = Field(default=None, description="For a sender that issues its own.")


class Emitted(BaseModel):
    """`new` counts the events that were not repeats."""

    new: int


class HookAddress(BaseModel):
    """`path` is below wherever the host receives webhooks."""

    definition: str
    path: str
    secret: str


@router.post("/events")
async def emit_event(
    client: Acting, caller: CurrentCaller, body: Emit, key: IdempotencyKey = None
) -> Emitted:
    """Send an event: it starts the definitions that it triggers, and resumes matching waits."""
    return Emitted(new=await client.emit(**dict(body), idempotency_key=key, by=caller.user))


@router.post("/bulk/emit", dependencies=UNREPEATABLE)
async def emit_many(client: Acting, caller: CurrentCaller, body: EmitMany) -> Emitted:
    """Send events, all or none. Each may have a key of its own."""
    return Emitted(new=await client.emit_many(dict(each, by=caller.user) for each in body.events))


@router.post("/touch", status_code=204)
async def touch_subject(client: Acting, body: Touch) -> None:
    """Say that a subject has changed, so that its condition waits are checked again now."""
    await client.touch(body.subject)


@router.get("/schedules")
async def list_schedules(client: Acting) -> Listing[Schedule]:
    """List the active schedules with their next and last slots, the soonest first."""
    return listing(await client.schedules())


@router.get("/definitions/{key}/hook", dependencies=[WRITERS_ONLY])
async def get_hook(client: Acting, key: Key) -> HookAddress:
    """Return a webhook's address and secret. They can start instances, so readers are refused."""
    return _address(await client.hooks.get(key))


@router.post("/definitions/{key}/hook/rotate-id")
async def rotate_hook_id(client: Acting, key: Key) -> HookAddress:
    """Move a webhook to a new address. The old one stops answering at once."""
    return _address(await client.hooks.rotate_id(key))


@router.post("/definitions/{key}/hook/rotate-secret")
async def rotate_hook_secret(
    client: Acting, key: Key, body: NewSecret = NewSecret()
) -> HookAddress:
    """Replace a webhook's secret at once."""
    return _address(await client.hooks.rotate_secret(key, body.secret))


def _address(hook: Hook) -> HookAddress:
    return HookAddress(definition=hook.definition, path=hook.path, secret=hook.secret)
