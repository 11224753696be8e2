"""Checking the events that a caller sends."""

from collections.abc import Mapping
from typing import Any

from durable import payloads
from durable.errors import InvalidInput, did_you_mean
from durable.store.events import Outgoing

_ARGUMENTS = ("event", "payload", "correlation", "idempotency_key")


def outgoing(
    event: object,
    payload: object = None,
    correlation: object = None,
    idempotency_key: object = None,
) -> Outgoing:
    """Raises `InvalidInput` for anything that cannot be stored."""
    return Outgoing(
        name=payloads.check_name(event, "The event's name"),
        payload=payloads.encode(payloads.to_payload(payload, "payload")),
        correlation=payloads.check_id(correlation, "correlation"),
        idempotency_key=payloads.check_id(idempotency_key, "idempotency_key"),
    )


def outgoing_from(arguments: Mapping[str, Any], index: int) -> Outgoing:
    """Check one item of `emit_many`."""
    try:
        if not isinstance(arguments, Mapping):
            raise InvalidInput("It must be a dict of emit's arguments.")
        for name in arguments.keys() - _ARGUMENTS:
            raise InvalidInput(f'emit takes no "{name}".{did_you_mean(str(name), _ARGUMENTS)}')
        return outgoing(*map(arguments.get, _ARGUMENTS))
    except InvalidInput as error:
        raise type(error)(f"events[{index}]: {error}") from None
