"""Public holidays for calendars, from the `holidays` package."""

from collections.abc import Container, Iterable
from datetime import date

from durable.errors import ConfigurationError, InvalidInput, did_you_mean
from durable.graph.calendars import check_holidays


def public_holidays(*regions: str, also: Iterable[date] = ()) -> Container[date]:
    """Return the days that are a holiday in any of `regions`, for a `Calendar`.

    A region is an ISO 3166 code: a country such as "AT", or a part of one such as "DE-BY".
    `also` adds your own closing days. A day past the package's last year raises `InvalidInput`.
    """
    try:
        import holidays
    except ImportError:
        raise ConfigurationError("Public holidays need a package: pip install holidays") from None
    if not regions:
        raise ConfigurationError('public_holidays needs a region, such as "AT" or "DE-BY".')
    try:
        own = frozenset(also) if isinstance(also, Iterable) and not isinstance(also, str) else also
        check_holidays(own)
    except InvalidInput as error:
        raise ConfigurationError(f"public_holidays, also: {error}") from None
    known = holidays.list_supported_countries()
    return _PublicHolidays([_parse_region(region, known) for region in regions], own)


class _PublicHolidays(Container[date]):
    """The package's own container fills itself as it is read, so threads cannot share one."""

    def __init__(self, regions: list[tuple[str, str | None]], own: Container[date]) -> None:
        self._regions = regions
        self._own = own
        self._years: dict[int, frozenset[date]] = {}

    def __contains__(self, day: object) -> bool:
        return isinstance(day, date) and (day in self._own or day in self._of_year(day.year))

    def _of_year(self, year: int) -> frozenset[date]:
        if year not in self._years:
            self._years[year] = frozenset().union(
                *(_holidays_of(country, part, year) for country, part in self._regions)
            )
        return self._years[year]


def _holidays_of(country: str, part: str | None, year: int) -> Iterable[date]:
    from holidays import country_holidays

    found = country_holidays(country, part, year)
    # The package gives such a year no holidays, and they would all pass for working days.
    if year > (last := getattr(found, "end_year", year)):
        raise InvalidInput(
            f"the holidays package knows {country} only until {last}, not in {year}. "
            "Upgrade it, or give the calendar dates of your own."
        )
    return found


def _parse_region(region: object, known: dict[str, list[str]]) -> tuple[str, str | None]:
    country, dash, written = str(region).partition("-")
    if (parts := known.get(country.upper())) is None:
        raise ConfigurationError(
            f'{region!r:.60} is no country\'s code. Write one such as "AT", or "DE-BY" for a part '
            f"of a country.{did_you_mean(country.upper(), known)}"
        )
    part = {name.upper(): name for name in parts}.get(written.upper())
    if dash and part is None:
        raise ConfigurationError(
            f"{region!r:.60} is no part of {country.upper()}, which has "
            f"{', '.join(parts) or 'none with holidays of its own'}."
        )
    return country.upper(), part
