"""Business time: when a calendar is open, and which calendar a duration counts on."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from itertools import islice, pairwise
from typing import TYPE_CHECKING, TypeAlias
from zoneinfo import ZoneInfo

from durable.errors import ConfigurationError, InvalidInput, did_you_mean
from durable.graph.wall_clock import check_zone, first_instant, on_day, parse_time, parse_weekday
from durable.graph.wording import show

if TYPE_CHECKING:
    from durable.graph.durations import Duration

BUILT_IN_CALENDAR = "weekdays"
HORIZON_YEARS = 30
"""How far business time is counted. Counting goes day by day, so it needs an end."""

_Opening: TypeAlias = tuple[timedelta, timedelta]


class UnknownCalendar(InvalidInput):
    """A duration or a graph names a calendar that the application has not registered."""


@dataclass(frozen=True, slots=True)
class Calendar:
    """Opening hours and holidays. Register one with `app.calendar(name, calendar)`.

    `hours` maps days to times, as in `{"mon-fri": ["09:00-12:00", "13:00-17:00"],
    "sat": "09:00-12:00"}`. A day that is left out is closed, and "24:00" is the end of a day.
    `holidays` is any container of dates, such as `durable.public_holidays("AT")`.
    Without a `timezone`, the calendar follows each graph's.
    """

    hours: Mapping[str, str | Sequence[str]] = field(
        default_factory=lambda: {"mon-fri": "00:00-24:00"}, hash=False
    )
    holidays: Container[date] = field(default=(), hash=False)
    timezone: str | None = None
    _week: tuple[tuple[_Opening, ...], ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "_week", _parse_week(self.hours))
            check_holidays(self.holidays)
            if self.timezone is not None:
                check_zone(str(self.timezone))
        except InvalidInput as error:
            raise ConfigurationError(f"Calendar: {error}") from None

    def after(self, duration: "Duration", instant: datetime, zone: ZoneInfo) -> datetime:
        """Return the UTC instant a business duration after `instant`, or raise `InvalidInput`."""
        local = instant.astimezone(zone if self.timezone is None else ZoneInfo(str(self.timezone)))
        days = self._open_days(local.date(), -1 if duration.negative else 1)
        if duration.open_days:
            others = (day for day in days if day != local.date())
            day = next(islice(others, abs(duration.open_days) - 1, None), None)
            wall = local.timetz().replace(fold=0)
            found = None if day is None else datetime.combine(day, wall).astimezone(UTC)
        else:
            assert isinstance(local.tzinfo, ZoneInfo)
            found = self._spend(duration.open_time, instant.astimezone(UTC), days, local.tzinfo)
        if found is None:
            raise InvalidInput(
                f"the calendar is not open for {duration} within {HORIZON_YEARS} years of "
                f"{local.date()}. Check its hours and holidays, or shorten the duration."
            )
        return found

    def _open_days(self, first: date, direction: int) -> Iterator[date]:
        # The margin keeps every time of every day, in every zone, inside Python's dates.
        numbers = range(3, date.max.toordinal() - 2)
        for distance in range(HORIZON_YEARS * 366):
            if (number := first.toordinal() + direction * distance) not in numbers:
                return
            day = date.fromordinal(number)
            if self._week[day.weekday()] and day not in self.holidays:
                yield day

    def _spend(
        self, amount: timedelta, start: datetime, days: Iterator[date], zone: ZoneInfo
    ) -> datetime | None:
        forward, left = amount >= timedelta(), abs(amount)
        for day in days:
            for opening in self._week[day.weekday()][:: 1 if forward else -1]:
                opens, closes = (first_instant(on_day(day, clock), zone) for clock in opening)
                opens, closes = (
                    (max(opens, start), closes) if forward else (opens, min(closes, start))
                )
                if closes - opens >= left:
                    return opens + left if forward else closes - left
                left -= max(closes - opens, timedelta())
        return None


def _parse_week(hours: Mapping[str, str | Sequence[str]]) -> tuple[tuple[_Opening, ...], ...]:
    if not isinstance(hours, Mapping):
        raise InvalidInput('hours maps days to times, as in {"mon-fri": "09:00-17:00"}.')
    week: dict[int, tuple[_Opening, ...]] = {}
    for days, times in hours.items():
        openings = sorted(
            map(_parse_opening, times if isinstance(times, list | tuple) else [times])
        )
        if any(earlier[1] > later[0] for earlier, later in pairwise(openings)):
            raise InvalidInput(f"the hours of {show(days)} overlap. Join them.")
        for day in _parse_days(days):
            if day in week:
                raise InvalidInput(f"{show(days)} repeats a day. Give each day its hours once.")
            week[day] = tuple(openings)
    if not any(week.values()):
        raise InvalidInput('it is never open. Give it hours, such as {"mon-fri": "09:00-17:00"}.')
    return tuple(week.get(day, ()) for day in range(7))


def _parse_days(text: str) -> Iterator[int]:
    for part in str(text).split(","):
        first, dash, last = part.partition("-")
        start, end = parse_weekday(first), parse_weekday(last if dash else first)
        yield from ((start + step) % 7 for step in range((end - start) % 7 + 1))


def _parse_opening(text: object) -> _Opening:
    if not isinstance(text, str) or text.count("-") != 1:
        raise InvalidInput(f'opening hours are written like "09:00-17:00", not {show(text)}.')
    opens, closes = (parse_time(part.strip()) for part in text.split("-"))
    if closes <= opens:
        raise InvalidInput(
            f"{show(text)} must close after it opens. "
            'Split a night at "24:00", and give the rest to the next day.'
        )
    return opens, closes


def check_holidays(holidays: object) -> None:
    """Raise `InvalidInput` unless dates can be looked up in `holidays`."""
    if isinstance(holidays, str) or not isinstance(holidays, Container):
        raise InvalidInput(
            'holidays is a container of dates, such as durable.public_holidays("AT"), '
            f"not {show(holidays)}."
        )
    # Text or a datetime equals no date, so such a holiday would quietly stay a working day.
    for day in holidays if isinstance(holidays, list | tuple | set | frozenset | dict) else ():
        if isinstance(day, datetime) or not isinstance(day, date):
            raise InvalidInput(f"a holiday is a datetime.date, not {show(day)}.")


WEEKDAYS = Calendar()
"""The built-in calendar "weekdays": all of Monday to Friday."""


@dataclass(frozen=True, slots=True)
class Almanac:
    """What turns a graph's durations into deadlines: its zone and calendar, and the host's."""

    zone: ZoneInfo
    default: str | None = None
    calendars: Mapping[str, Calendar] = field(default_factory=dict)

    def after(self, duration: "Duration", instant: datetime) -> datetime:
        """Return the UTC instant `duration` after `instant`.

        Raises `UnknownCalendar`, or `InvalidInput` if there is no such instant.
        """
        if not duration.business:
            return duration.after(instant, self.zone)
        name = duration.calendar or self.default or BUILT_IN_CALENDAR
        calendars = {BUILT_IN_CALENDAR: WEEKDAYS, **self.calendars}
        if name not in calendars:
            hint = did_you_mean(name, calendars) or " Register it with app.calendar."
            raise UnknownCalendar(f"there is no calendar {show(name)}.{hint}")
        return calendars[name].after(duration, instant, self.zone)
