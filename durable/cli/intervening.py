"""`durable cancel` and `durable retry`."""

from durable.cli import terminal
from durable.cli.arguments import AsJson, By, InstanceId
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.errors import InstanceEnded, InvalidInput


async def cancel(
    id: InstanceId,
    /,
    *,
    reason: str | None = None,
    terminate: bool = False,
    by: By = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Have a worker interrupt an instance, run its clean-up, and end it as cancelled.

    Parameters
    ----------
    reason
        Why, for the record.
    terminate
        End it at once, with no clean-up and no worker.
    """
    if terminate and reason is not None:
        raise InvalidInput("--terminate records no reason. Leave out one of the two options.")
    async with target.connect() as client:
        instance = client.instance(id)
        if not await (instance.terminate(by=by) if terminate else instance.cancel(reason, by=by)):
            status = (await instance.describe()).status
            raise InstanceEnded(f"Instance {instance.id} had already ended ({status}).")
    if as_json:
        terminal.say_json({"id": instance.id, "terminated": terminate})
    elif terminate:
        terminal.say(f"Terminated instance {instance.id}.")
    else:
        terminal.say(f"Asked to cancel instance {instance.id}. A worker will carry that out.")


async def retry(
    id: InstanceId, /, *, by: By = None, as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> None:
    """Queue a failed step again, with the same idempotency key and a fresh retry budget."""
    async with target.connect() as client:
        instance = client.instance(id)
        await instance.retry(by=by)
    if as_json:
        terminal.say_json({"id": instance.id})
    else:
        terminal.say(f"Queued instance {instance.id} for a worker to try again.")
