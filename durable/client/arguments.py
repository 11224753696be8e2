"""Checking the arguments that several calls share."""

from datetime import datetime
from typing import TypeAlias
from uuid import UUID
from zoneinfo import ZoneInfo

from durable import payloads
from durable.client.results import unknown_instance
from durable.errors import InvalidInput
from durable.graph.calendars import Almanac
from durable.graph.durations import parse_duration
from durable.graph.instants import parse_instant
from durable.machine.records import Subject
from durable.store.queue import Cancellation
from durable.store.starts import Terms

SubjectLike: TypeAlias = tuple[str, str | int | UUID]

_PRIORITIES = range(-(2**31), 2**31)


def check_terms(owner: str, key: str, priority: int, by: str | int | None) -> Terms:
    """Check what all the instances of one call have in common."""
    if type(priority) is not int or priority not in _PRIORITIES:
        raise InvalidInput(f"priority must be a 32-bit integer, not {priority!r:.60}.")
    return Terms(owner, owner, check_key(key), priority, payloads.check_id(by, "by"))


def check_key(key: object) -> str:
    """Check a definition's key."""
    return payloads.check_name(key, "The definition's key")


def check_instance_id(instance_id: object) -> str:
    """Return an id in its usual spelling, or raise `UnknownInstance` if it cannot be one."""
    if checked := as_uuid(instance_id):
        return checked
    raise unknown_instance(instance_id)


def as_uuid(id: object) -> str | None:
    """Return a UUID in its usual spelling, or None for anything else."""
    try:
        return str(UUID(str(id).strip()))
    except ValueError:
        return None


def check_delay(delay: object, now: datetime) -> datetime | None:
    """Return when a start falls due, or None if it is due already."""
    if isinstance(delay, datetime):
        due_at = check_instant(delay, "delay")
    else:
        due_at = Almanac(ZoneInfo("UTC"), None, {}).after(parse_duration(delay), now)
    return due_at if due_at > now else None


def check_instant(instant: object, what: str) -> datetime:
    """Return a datetime that has a time zone, in UTC."""
    if not isinstance(instant, datetime) or instant.utcoffset() is None:
        raise InvalidInput(f"{what} must be a datetime with a time zone, not {instant!r:.60}.")
    return parse_instant(instant, ZoneInfo("UTC"))


def check_cancellation(reason: object, by: object) -> Cancellation:
    """Check why instances are cancelled, and by whom."""
    why = None if reason is None else payloads.storable(str(reason))
    return Cancellation(why, payloads.check_id(by, "by"))


def check_number(number: object, what: str) -> int:
    """Check the number of a version or a visit."""
    if type(number) is not int or not 1 <= number < 2**31:
        raise InvalidInput(f"{what} must be a whole number from 1, not {number!r:.60}.")
    return number


def check_subject(subject: object) -> Subject | None:
    """Check an optional `(type, id)`. A number or a UUID as the id is read as its text."""
    match subject:
        case None:
            return None
        case (str(type), id) if ":" not in type and (text := payloads.check_id(id, "subject's id")):
            checked = Subject(payloads.check_name(type, "subject's type"), text)
            payloads.check_name(checked.key, "subject")
            return checked
    raise InvalidInput(f'subject is a pair such as ("invoice", 42), not {subject!r:.60}.')


def check_owner(owner: object) -> str:
    """Check a tenant's id. None must never pass for the whole application by accident."""
    text = payloads.check_id(owner, "owner")
    if text is None:
        raise InvalidInput("owner must be a tenant's id, not None.")
    return text
