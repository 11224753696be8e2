"""Changing the course of an instance. Its history records the caller as `by`."""

from pydantic import BaseModel

from durable.payloads import Json
from durable.runtime.operations.interventions import Upgrade
from durable.web.access import CurrentCaller
from durable.web.api.instances import Created, NamedInstance
from durable.web.api.routing import section
from durable.web.api.shapes import UNREPEATABLE, Body, Changed, IdempotencyKey

router = section("interventions")


class Signal(Body):
    event: str
    payload: Json = None


class Cancellation(Body):
    reason: str | None = None


class Fork(Body):
    node: str
    visit: int = 1
    version: int | None = None


class Target(Body):
    version: int


class UpgradeAnswer(BaseModel):
    """It is "requested" while a worker holds the instance, whose description then tells more."""

    upgrade: Upgrade


@router.post("/instances/{id}/signal", status_code=204)
async def signal_instance(
    instance: NamedInstance, caller: CurrentCaller, body: Signal, key: IdempotencyKey = None
) -> None:
    """Send an event to this instance alone. It is kept until a wait for its name takes it."""
    await instance.signal(body.event, body.payload, idempotency_key=key, by=caller.user)


@router.post("/instances/{id}/cancel")
async def cancel_instance(
    instance: NamedInstance, caller: CurrentCaller, body: Cancellation = Cancellation()
) -> Changed:
    """Have a worker interrupt the instance, clean up, compensate, and end it as cancelled."""
    return Changed(changed=await instance.cancel(body.reason, by=caller.user))


@router.post("/instances/{id}/terminate")
async def terminate_instance(instance: NamedInstance, caller: CurrentCaller) -> Changed:
    """End the instance at once, with no clean-up and no compensation."""
    return Changed(changed=await instance.terminate(by=caller.user))


@router.post("/instances/{id}/retry", status_code=204)
async def retry_instance(instance: NamedInstance, caller: CurrentCaller) -> None:
    """Run the failed visit again, with a fresh retry budget."""
    await instance.retry(by=caller.user)


@router.post("/instances/{id}/pause")
async def pause_instance(instance: NamedInstance, caller: CurrentCaller) -> Changed:
    """Start no further step until it is resumed."""
    return Changed(changed=await instance.pause(by=caller.user))


@router.post("/instances/{id}/resume")
async def resume_instance(instance: NamedInstance, caller: CurrentCaller) -> Changed:
    """End a pause."""
    return Changed(changed=await instance.resume(by=caller.user))


@router.post("/instances/{id}/fork", status_code=201, dependencies=UNREPEATABLE)
async def fork_instance(instance: NamedInstance, caller: CurrentCaller, body: Fork) -> Created:
    """Start a new instance that keeps the history before a visit, and runs on from there."""
    return Created(id=(await instance.fork(**dict(body), by=caller.user)).id)


@router.post("/instances/{id}/upgrade")
async def upgrade_instance(
    instance: NamedInstance, caller: CurrentCaller, body: Target
) -> UpgradeAnswer:
    """Move a live instance to another version, on which its whole history must replay."""
    return UpgradeAnswer(upgrade=await instance.upgrade(body.version, by=caller.user))
