"""Lengths of time: on the wall clock, exact, or in business time."""

import re
from calendar import monthrange
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from durable.errors import InvalidInput, did_you_mean
from durable.graph.calendars import HORIZON_YEARS, WEEKDAYS
from durable.graph.numbers import as_number
from durable.graph.wording import listed, show
from durable.payloads import check_name

_DAY = 86_400
_MONTH = 30 * _DAY
_MOST_YEARS = 1_000  # Keeps every deadline inside the range of Python's and PostgreSQL's dates.
_SECONDS_IN: dict[str, int | Decimal] = {
    "milliseconds": Decimal("0.001"),
    "seconds": 1,
    "minutes": 60,
    "hours": 3_600,
    "days": _DAY,
    "weeks": 7 * _DAY,
    "months": _MONTH,
    "years": 12 * _MONTH,
}
_BUSINESS_UNITS = {"business_minutes": 60, "business_hours": 3_600, "business_days": _DAY}
_BUSINESS = re.compile(
    rf"(?P<amount>[+-]?[0-9.]{{1,40}}) (?P<unit>{'|'.join(_BUSINESS_UNITS)})"
    r"(?: on (?P<calendar>.+))?",
    re.DOTALL,
)


def _optional(**letters: str) -> str:
    amount = r"\d{1,20}(?:[.,]\d{1,20})?"
    return "".join(f"(?:(?P<{unit}>{amount}){letter})?" for unit, letter in letters.items())


_ISO = re.compile(
    rf"[+-]?P(?=.){_optional(years='Y', months='M', weeks='W', days='D')}"
    rf"(?:T(?=.){_optional(hours='H', minutes='M', seconds='S')})?",
    re.ASCII,
)
_SHORT = re.compile(
    r"[+-]?(?=\d)"
    + _optional(
        weeks="w ?", days="d ?", hours="h ?", minutes="m ?", seconds="s ?", milliseconds="ms"
    ),
    re.ASCII,
)
PATTERNS = (_ISO.pattern, _SHORT.pattern, _BUSINESS.pattern)
UNITS = (*_SECONDS_IN, *_BUSINESS_UNITS)


@dataclass(frozen=True, slots=True)
class Duration:
    """A length of time, made by `parse_duration`. Its parts share one sign.

    Business time has either `open_days` or `open_time`, perhaps a `calendar`, and no other part.
    """

    months: int = 0
    days: int = 0
    exact: timedelta = timedelta()
    open_days: int = 0
    open_time: timedelta = timedelta()
    calendar: str | None = None

    @property
    def business(self) -> bool:
        """Whether it counts only the time in which a calendar is open."""
        return bool(self.open_days or self.open_time)

    @property
    def seconds(self) -> float:
        """The nominal length, with a day as 24 hours and a month as 30 days."""
        days, rest = self.days + self.open_days, self.exact + self.open_time
        return self.months * _MONTH + days * _DAY + rest.total_seconds()

    @property
    def negative(self) -> bool:
        """Whether it points into the past."""
        return self.seconds < 0

    @property
    def text(self) -> str:
        """The canonical form: ISO 8601, or for business time "5 business_days on vienna"."""
        if self.business:
            return self._business_text() + (f" on {self.calendar}" if self.calendar else "")
        hours, rest = divmod(abs(self.exact), timedelta(hours=1))
        minutes, whole = divmod(rest.seconds, 60)
        seconds = f"{whole}.{rest.microseconds:06}".rstrip("0").removesuffix(".")
        date = _written(M=str(abs(self.months)), D=str(abs(self.days)))
        time = _written(H=str(hours), M=str(minutes), S=seconds)
        if not (date or time):
            return "PT0S"
        return f"{'-' if self.negative else ''}P{date}{'T' if time else ''}{time}"

    def _business_text(self) -> str:
        if self.open_days:
            return f"{self.open_days} business_days"
        if not self.open_time % timedelta(hours=1):
            return f"{self.open_time // timedelta(hours=1)} business_hours"
        minutes = Decimal(self.open_time // timedelta.resolution) / 60_000_000
        return f"{minutes:.9f}".rstrip("0").removesuffix(".") + " business_minutes"

    def after(self, instant: datetime, zone: ZoneInfo) -> datetime:
        """Return the UTC instant this long after `instant`, or raise `ValueError` if none exists.

        Months and days follow the wall clock of `zone`, and months stop at a month's end.
        Business time counts on `WEEKDAYS`: use an `Almanac` for the host's calendars.
        """
        if self.business:
            return WEEKDAYS.after(self, instant, zone)
        try:
            moved = instant
            if self.months or self.days:
                local = instant.astimezone(zone)
                year, month = divmod(local.year * 12 + local.month - 1 + self.months, 12)
                day = min(local.day, monthrange(year, month + 1)[1])
                moved = local.replace(year, month + 1, day) + timedelta(days=self.days)
            return moved.astimezone(UTC) + self.exact
        except (OverflowError, ValueError):
            raise InvalidInput(
                f"{self.text} after {instant.isoformat()} is outside the years 1 to 9999."
            ) from None

    def __str__(self) -> str:
        return self.text

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        forms = [core_schema.str_schema(), core_schema.float_schema(), core_schema.dict_schema()]
        return core_schema.no_info_plain_validator_function(
            parse_duration,
            json_schema_input_schema=core_schema.union_schema([*forms]),
            serialization=core_schema.to_string_ser_schema(when_used="unless-none"),
        )


def parse_duration(raw: object) -> Duration:
    """Read ISO 8601, "1h30m", seconds, `{"amount", "unit"}` or a `timedelta`, which is exact.

    Raises `InvalidInput` for anything else.
    """
    if isinstance(raw, Duration):
        return raw
    if isinstance(raw, timedelta):
        return _total({"milliseconds": Decimal(raw // timedelta.resolution) / 1_000})
    if isinstance(raw, Mapping):
        return _from_amount_and_unit(raw)
    if (seconds := as_number(raw)) is not None:
        return _total({"seconds": seconds})
    if isinstance(raw, str) and (match := _BUSINESS.fullmatch(raw)):
        return _from_amount_and_unit(match.groupdict())
    if isinstance(raw, str) and (match := _ISO.fullmatch(raw) or _SHORT.fullmatch(raw)):
        sign = -1 if raw.startswith("-") else 1
        parts = match.groupdict().items()
        return _total({unit: sign * Decimal(n.replace(",", ".")) for unit, n in parts if n})
    raise InvalidInput(
        f'{show(raw)} is not a duration. Write seconds, "90s", "1h30m", "3d", '
        'ISO 8601 such as "PT15M", or {"amount": 3, "unit": "days"}.'
    )


def to_seconds(raw: object, what: str) -> float:
    """Return the nominal seconds of the argument `what`, which must not be negative."""
    try:
        duration = without_calendar(parse_duration(raw))
    except InvalidInput as error:
        raise InvalidInput(f"{what}: {error}") from None
    if duration.negative:
        raise InvalidInput(f"{what} must not be negative, but is {duration}.")
    return duration.seconds


def without_calendar(duration: Duration) -> Duration:
    """Return a duration that is used as a plain length, or raise `InvalidInput` if it has none."""
    if duration.business:
        raise InvalidInput(
            f"this needs a fixed length, which {show(duration.text)} has not. "
            'Use "minutes", "hours" or "days".'
        )
    return duration


def calendar_named(raw: object) -> str | None:
    """Return the calendar that `raw` names, if it is written as business time."""
    if isinstance(raw, str) and (match := _BUSINESS.fullmatch(raw)):
        raw = match.groupdict()
    match raw:
        case {"amount": _, "unit": str(unit), "calendar": str(name)} if unit in _BUSINESS_UNITS:
            return name
    return None


def _written(**amounts: str) -> str:
    return "".join(amount + letter for letter, amount in amounts.items() if amount != "0")


def _from_amount_and_unit(raw: Mapping[Any, Any]) -> Duration:
    unit = raw.get("unit")
    if raw.keys() - {"calendar"} != {"amount", "unit"}:
        raise InvalidInput(
            f'a duration has the keys "amount" and "unit", but this has {listed(raw) or "none"}.'
        )
    if not isinstance(unit, str) or unit not in UNITS:
        hint = did_you_mean(str(unit), UNITS) or f" Use one of {listed(UNITS)}."
        raise InvalidInput(f"{show(unit)} is not a unit of time.{hint}")
    if (amount := as_number(raw["amount"])) is None:
        raise InvalidInput(f"a duration's amount must be a number, not {show(raw['amount'])}.")
    calendar = raw.get("calendar")
    if unit in _BUSINESS_UNITS:
        name = None if calendar is None else check_name(calendar, "the calendar")
        return _business(amount, unit, name)
    if calendar is not None:
        raise InvalidInput(f'a "calendar" goes with {listed(_BUSINESS_UNITS)}, not "{unit}".')
    return _total({unit: amount})


def _business(amount: Decimal, unit: str, calendar: str | None) -> Duration:
    if abs(float(amount)) * _BUSINESS_UNITS[unit] > HORIZON_YEARS * 366 * _DAY:
        raise InvalidInput(f"business time can reach at most {HORIZON_YEARS} years.")
    if unit != "business_days":
        microseconds = round(amount * _BUSINESS_UNITS[unit] * 1_000_000)
        duration = Duration(open_time=timedelta(microseconds=microseconds), calendar=calendar)
    elif amount == int(amount):
        duration = Duration(open_days=int(amount), calendar=calendar)
    else:
        raise InvalidInput('business days are whole. For a part of one, use "business_hours".')
    return duration if duration.business else Duration()


def _total(amounts: Mapping[str, Decimal]) -> Duration:
    # In floats, which become infinite where decimals would raise.
    nominal = sum(float(amount) * float(_SECONDS_IN[unit]) for unit, amount in amounts.items())
    if abs(nominal) > _MOST_YEARS * _SECONDS_IN["years"]:
        raise InvalidInput(f"a duration can be at most {_MOST_YEARS:,} years long.")
    lengths = {unit: amount * _SECONDS_IN[unit] for unit, amount in amounts.items()}
    months, fraction = divmod(Decimal(lengths.pop("years", 0) + lengths.pop("months", 0)), _MONTH)
    if fraction:
        raise InvalidInput("a fraction of a month has no fixed length. Use days.")
    days, fraction = divmod(Decimal(lengths.pop("weeks", 0) + lengths.pop("days", 0)), _DAY)
    microseconds = round((fraction + sum(lengths.values())) * 1_000_000)
    return Duration(int(months), int(days), timedelta(microseconds=microseconds))
