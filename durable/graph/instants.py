"""Dates and instants, as ISO 8601 text."""

import re
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

from durable.errors import InvalidInput
from durable.graph.wording import show

# `fromisoformat` alone would read an order number such as "20240101" as a date.
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d[\d:.,+Z-]{0,30})?", re.ASCII)


def as_moment(value: object) -> date | None:
    """Return the date or datetime that `value` reads as, or None."""
    if isinstance(value, date):
        return value
    if not isinstance(value, str) or not (match := _ISO.fullmatch(value)):
        return None
    try:
        return datetime.fromisoformat(value) if match["time"] else date.fromisoformat(value)
    except ValueError:
        return None


def parse_instant(raw: object, zone: ZoneInfo) -> datetime:
    """Return the UTC instant of ISO text, a date or a datetime, or raise `InvalidInput`.

    A date is its midnight in `zone`, and a time with no offset is local to `zone`.
    """
    moment = as_moment(raw)
    if moment is None:
        raise InvalidInput(
            f"{show(raw)} is not a date or an instant. "
            'Write ISO 8601, such as "2030-01-31" or "2030-01-31T09:00:00Z".'
        )
    instant = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    if instant.utcoffset() is None:
        instant = instant.replace(tzinfo=zone)
    try:
        return instant.astimezone(UTC)
    except OverflowError:
        raise InvalidInput(f"{instant.isoformat()} is outside the years 1 to 9999.") from None
