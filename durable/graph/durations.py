"""Lengths of time: months and days on the wall clock, and an exact remainder."""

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
from durable.graph import unsupported
from durable.graph.numbers import as_number
from durable.graph.wording import listed, show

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


@dataclass(frozen=True, slots=True)
class Duration:
    """A length of time, made by `parse_duration`. Its three parts share one sign."""

    months: int = 0
    days: int = 0
    exact: timedelta = timedelta()

    @property
    def seconds(self) -> float:
        """The nominal length, with a day as 24 hours and a month as 30 days."""
        return self.months * _MONTH + self.days * _DAY + self.exact.total_seconds()

    @property
    def negative(self) -> bool:
        """Whether it points into the past."""
        return self.seconds < 0

    @property
    def text(self) -> str:
        """The canonical ISO 8601 form."""
        hours, rest = divmod(abs(self.exact), timedelta(hours=1))
        minutes, whole = divmod(rest.seconds, 60)
        seconds = f"{whole}.{rest.microseconds:06}".rstrip("0").removesuffix(".")
        date = _written(M=str(abs(self.months)), D=str(abs(self.days)))
        time = _written(H=str(hours), M=str(minutes), S=seconds)
        if not (date or time):
            return "PT0S"
        return f"{'-' if self.negative else ''}P{date}{'T' if time else ''}{time}"

    def after(self, instant: datetime, zone: ZoneInfo) -> datetime:
        """Return the UTC instant this long after `instant`, or raise `ValueError` if none exists.

        Months and days follow the wall clock of `zone`, and months stop at a month's end.
        """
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
        duration = parse_duration(raw)
    except InvalidInput as error:
        raise InvalidInput(f"{what}: {error}") from None
    if duration.negative:
        raise InvalidInput(f"{what} must not be negative, but is {duration}.")
    return duration.seconds


def _written(**amounts: str) -> str:
    return "".join(amount + letter for letter, amount in amounts.items() if amount != "0")


def _from_amount_and_unit(raw: Mapping[Any, Any]) -> Duration:
    unit = raw.get("unit")
    if unit in unsupported.UNITS or raw.get("calendar") is not None:
        raise InvalidInput(unsupported.refusal("business time", 'Use "days" or "hours".'))
    if raw.keys() - {"calendar"} != {"amount", "unit"}:
        raise InvalidInput(
            f'a duration has the keys "amount" and "unit", but this has {listed(raw) or "none"}.'
        )
    if not isinstance(unit, str) or unit not in _SECONDS_IN:
        hint = did_you_mean(str(unit), _SECONDS_IN) or f" Use one of {listed(_SECONDS_IN)}."
        raise InvalidInput(f"{show(unit)} is not a unit of time.{hint}")
    if (amount := as_number(raw["amount"])) is None:
        raise InvalidInput(f"a duration's amount must be a number, not {show(raw['amount'])}.")
    return _total({unit: amount})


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
