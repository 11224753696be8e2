"""`durable emit`, `durable signal` and `durable touch`."""

from typing import Annotated

from cyclopts import Parameter

from durable.cli import terminal
from durable.cli.arguments import (
    AsJson,
    By,
    IdempotencyKey,
    InstanceId,
    JsonText,
    SubjectName,
    read_json,
    read_subject,
)
from durable.cli.connecting import DEFAULT_TARGET, Target

EventName = Annotated[str, Parameter(help="The event's name.")]


async def emit(
    event: EventName,
    /,
    *,
    payload: JsonText = None,
    correlation: str | None = None,
    subject: SubjectName = None,
    by: By = None,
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
    value, about = read_json(payload, "--payload"), read_subject(subject)
    async with target.connect() as client:
        sent = await client.emit(
            event,
            value,
            correlation=correlation,
            subject=about,
            by=by,
            idempotency_key=idempotency_key,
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
    by: By = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Send an event to one instance, which keeps it until a wait takes it."""
    value = read_json(payload, "--payload")
    async with target.connect() as client:
        instance = client.instance(id)
        await instance.signal(event, value, idempotency_key=idempotency_key, by=by)
    if as_json:
        terminal.say_json({"id": instance.id, "event": event})
    else:
        terminal.say(f'Sent "{event}" to instance {instance.id}.')


async def touch(
    subject: Annotated[str, Parameter(help="The record that has changed, as TYPE:ID.")],
    /,
    *,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Have a subject's condition waits check again now."""
    about = read_subject(subject)
    assert about is not None
    async with target.connect() as client:
        await client.touch(about)
    if as_json:
        terminal.say_json({"subject": subject})
    else:
        terminal.say(f"Touched {subject}.")
