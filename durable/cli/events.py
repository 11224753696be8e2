"""`durable emit` and `durable signal`."""

from typing import Annotated

from cyclopts import Parameter

from durable.cli import terminal
from durable.cli.arguments import AsJson, IdempotencyKey, InstanceId, JsonText, read_json
from durable.cli.connecting import DEFAULT_TARGET, Target

EventName = Annotated[str, Parameter(help="The event's name.")]


async def emit(
    event: EventName,
    /,
    *,
    payload: JsonText = None,
    correlation: str | None = None,
    idempotency_key: IdempotencyKey = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Send an event, which starts the definitions that it triggers and resumes waits.

    Parameters
    ----------
    correlation
        The event's address. With one, it is kept for instances that reach their wait later.
    """
    value = read_json(payload, "--payload")
    async with target.connect() as client:
        sent = await client.emit(
            event, value, correlation=correlation, idempotency_key=idempotency_key
        )
    if as_json:
        terminal.say_json({"event": event, "sent": sent})
    else:
        terminal.say(f'Sent "{event}".' if sent else f'"{event}" was sent before with this key.')


async def signal(
    id: InstanceId,
    event: EventName,
    /,
    *,
    payload: JsonText = None,
    idempotency_key: IdempotencyKey = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Send an event to one instance, which keeps it until a wait takes it."""
    value = read_json(payload, "--payload")
    async with target.connect() as client:
        instance = client.instance(id)
        await instance.signal(event, value, idempotency_key=idempotency_key)
    if as_json:
        terminal.say_json({"id": instance.id, "event": event})
    else:
        terminal.say(f'Sent "{event}" to instance {instance.id}.')
