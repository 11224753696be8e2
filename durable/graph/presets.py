"""Schedules in words, such as every second week on Friday at 09:00."""

import re
from calendar import monthrange
from datetime import date, datetime, timedelta
from itertools import count
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from durable.graph.fields import Part
from durable.graph.wall_clock import first_instant, on_day, parse_time, parse_weekday
from durable.graph.wording import show
from durable.payloads import Json

# Intervals count from this Monday, the first of a month. Moving it would move every schedule.
_ANCHOR = date(2024, 1, 1)
_EXACT = {"minutes": timedelta(minutes=1), "hour": timedelta(hours=1)}


class Preset(Part):
    """A slot `every` unit, or every `interval` units, `at` a time on a `day`."""

    every: Literal["minutes", "hour", "day", "weekday", "week", "month"]
    at: Json = None
    day: Json = None
    interval: Annotated[int, Field(strict=True, ge=1, le=10_000)] = 1

    def __str__(self) -> str:
        unit = self.every.removesuffix("s")
        every = unit if self.interval == 1 else f"{self.interval} {unit}s"
        on = "" if self.day is None else f" on day {self.day}"
        return f"every {every}{on}{'' if self.at is None else f' at {self.at}'}"

    def next_slot(self, zone: ZoneInfo, after: datetime) -> datetime:
        """Return the first slot later than the UTC instant `after`."""
        if self.every in _EXACT:
            first, step = first_instant(on_day(_ANCHOR, self._clock), zone), _EXACT[self.every]
            step *= self.interval
            return first + ((after - first) // step + 1) * step
        passed = self._units_until(after.astimezone(zone).date()) // self.interval - 1
        days = (self._date(number * self.interval) for number in count(passed))
        slots = (first_instant(on_day(day, self._clock), zone) for day in days)
        return next(slot for slot in slots if slot > after)

    def _units_until(self, day: date) -> int:
        if self.every == "month":
            return (day.year - _ANCHOR.year) * 12 + day.month - 1
        weeks, rest = divmod((day - _ANCHOR).days, 7)
        return {"day": weeks * 7 + rest, "weekday": weeks * 5 + min(rest, 4)}.get(self.every, weeks)

    def _date(self, units: int) -> date:
        if self.every == "month":
            year, month = _ANCHOR.year + units // 12, units % 12 + 1
            return date(year, month, min(self._day, monthrange(year, month)[1]))
        days = {"day": units, "weekday": units // 5 * 7 + units % 5, "week": units * 7 + self._day}
        return _ANCHOR + timedelta(days=days[self.every])

    @property
    def _clock(self) -> timedelta:
        if self.at is None:
            return timedelta()
        if self.every == "minutes":
            raise ValueError('every "minutes" takes an "interval", and no "at".')
        if self.every == "hour":
            if not (match := re.fullmatch(r"(?:0{0,2}:)?([0-5]?[0-9])", str(self.at))):
                raise ValueError(
                    f'every "hour" is "at" a minute such as ":15", not {show(self.at)}.'
                )
            return timedelta(minutes=int(match[1]))
        if self.at == "24:00":
            raise ValueError('write midnight as "00:00".')
        return parse_time(self.at)

    @property
    def _day(self) -> int:
        """The day of the month from 1, or of the week from 0 for Monday."""
        day = self.day
        if day is None:
            return int(self.every == "month")
        if self.every == "week":
            return (day - 1) % 7 if type(day) is int and 0 <= day <= 7 else parse_weekday(day)
        if self.every != "month":
            raise ValueError(f'"day" goes with every "week" or "month", not "{self.every}".')
        if day != "last" and not (type(day) is int and 1 <= day <= 31):
            raise ValueError(f'a month\'s "day" is 1 to 31 or "last", not {show(day)}.')
        return 31 if day == "last" else int(day)

    @model_validator(mode="after")
    def _keys_fit_unit(self) -> Self:
        _ = self._clock, self._day  # Each raises if its key does not fit.
        return self
