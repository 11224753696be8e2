"""Time zones, days of the week and times of day, as people write them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from durable.errors import InvalidInput, did_you_mean
from durable.graph.wording import show

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TIME = re.compile(r"(?:[01]?\d|2[0-3]):[0-5]\d|24:00", re.ASCII)


def check_zone(name: str) -> str:
    """Return `name` if it is an IANA time zone, else raise `InvalidInput`."""
    if name != "UTC" and name not in _zone_names():
        hint = did_you_mean(name, _zone_names()) or ' Use a name such as "Europe/Vienna".'
        raise InvalidInput(f"{show(name)} is not a time zone.{hint}")
    return name


def parse_weekday(raw: object) -> int:
    """Read "mon" or "Monday" as 0, and so on to 6. Raises `InvalidInput`."""
    for number, name in enumerate(_DAYS):
        if isinstance(raw, str) and raw.strip().lower() in (name, name[:3]):
            return number
    raise InvalidInput(f'{show(raw)} is not a day of the week. Write "mon" to "sun".')


def parse_time(raw: object) -> timedelta:
    """Read "00:00" to "24:00" as what the clock shows past midnight. Raises `InvalidInput`."""
    if not isinstance(raw, str) or not _TIME.fullmatch(raw):
        raise InvalidInput(f'{show(raw)} is not a time of day. Write it like "09:30" or "17:00".')
    hours, minutes = raw.split(":")
    return timedelta(hours=int(hours), minutes=int(minutes))


def on_day(day: date, clock: timedelta) -> datetime:
    """Return a day and a time of day as one wall time, with no zone."""
    return datetime.combine(day, time()) + clock


def instants_at(wall: datetime, zone: ZoneInfo) -> list[datetime]:
    """List the UTC instants when the clocks of `zone` show this time: none, one or two."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    # Of a time that is skipped, `fold=0` gives the later instant.
    return [] if first > second else sorted({first, second})


def first_instant(wall: datetime, zone: ZoneInfo) -> datetime:
    """Return the UTC instant when the clocks of `zone` first show this time, or jump past it."""
    while not (instants := instants_at(wall, zone)):
        wall += timedelta(minutes=1)
    return instants[0]


@cache
def _zone_names() -> frozenset[str]:
    # "localtime" differs from one machine to the next, and workers must agree.
    return frozenset(available_timezones() - {"localtime"})
