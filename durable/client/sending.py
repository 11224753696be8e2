"""Checking the events that a caller sends."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from durable import payloads
from durable.client.arguments import check_subject
from durable.client.session import Session
from durable.errors import InvalidInput, UnknownSubject, did_you_mean
from durable.machine.records import Subject
from durable.store.database import Connection
from durable.store.events import Outgoing

_ARGUMENTS = ("event", "payload", "correlation", "idempotency_key", "subject", "by")


def outgoing(
    event: object,
    payload: object = None,
    correlation: object = None,
    idempotency_key: object = None,
    subject: object = None,
    by: object = None,
) -> Outgoing:
    """Raises `InvalidInput` for anything that cannot be stored."""
    name = payloads.check_name(event, "The event's name")
    if name.startswith("durable."):
        raise InvalidInput(f'Names that start with "durable." are the engine\'s own: "{name}".')
    return Outgoing(
        name=name,
        payload=payloads.encode(payloads.to_payload(payload, "payload")),
        correlation=payloads.check_id(correlation, "correlation"),
        idempotency_key=payloads.check_id(idempotency_key, "idempotency_key"),
        subject=check_subject(subject),
        by=payloads.check_id(by, "by"),
    )


async def with_owners(
    session: Session, events: list[Outgoing], owner: str, conn: "Connection | None"
) -> list[Outgoing]:
    """Give each event its sender's owner, or else its subject's. A worker finds what this can't."""
    if owner:
        return [replace(event, owner=owner) for event in events]
    owners: dict[Subject | None, str | None] = {}
    for subject in {event.subject for event in events if event.subject}:
        with suppress(UnknownSubject):  # An event may well tell of a deletion.
            record = await session.starter.load_subject(subject, "", conn)
            owners[subject] = (record.owner or "") if record else None
    return [
        replace(e, owner=owners[e.subject] or "", owner_unknown=owners[e.subject] is None)
        if e.subject in owners
        else e
        for e in events
    ]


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
