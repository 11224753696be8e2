"""When a schedule's slots fall."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from durable.errors import InvalidInput
from durable.graph.wall_clock import first_instant, instants_at
from durable.graph.wording import listed, show

if TYPE_CHECKING:
    from durable.graph.triggers import ScheduleTrigger

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CLOSEST_SLOTS = timedelta(minutes=1)
_YEARS_TO_SEARCH = 50  # A cron may match only times that the clocks skip.
_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)


@lru_cache(maxsize=1024)
def parse_cron(text: str) -> str:
    """Return the five fields of a cron that can fire, or raise `InvalidInput`."""
    from cronsim import CronSimError

    fields = _NICKNAMES.get(text.strip().lower(), text).split()
    if len(fields) != 5:
        raise InvalidInput(
            f"the cron {show(text)} must have five fields (minute, hour, day of the month, month, "
            f"day of the week) or be one of {listed(_NICKNAMES)}."
        )
    cron = " ".join(fields)
    try:
        fires = _next_of_cron(cron, ZoneInfo("UTC"), _EARLIEST) is not None
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise InvalidInput(
            f"the cron {show(text)} has a {field} field that is malformed or never comes."
        ) from None
    if not fires:
        raise InvalidInput(f"the cron {show(text)} never fires: no date fits all of its fields.")
    return cron


def next_slot(trigger: "ScheduleTrigger", zone: ZoneInfo, after: datetime) -> datetime | None:
    """Return the first slot strictly after an instant, in UTC, or None if there is none.

    `zone` is the graph's, and gives way to the trigger's own `timezone`.
    """
    zone = zone if trigger.timezone is None else ZoneInfo(trigger.timezone)
    try:
        if trigger.preset is not None:
            return trigger.preset.next_slot(zone, after.astimezone(UTC))
        return _next_of_cron(str(trigger.cron), zone, after.astimezone(UTC))
    except (OverflowError, ValueError):  # Past the year 9999.
        return None


def latest_slot(
    trigger: "ScheduleTrigger", zone: ZoneInfo, at_or_before: datetime
) -> datetime | None:
    """Return the last slot at or before an instant, in UTC, or None if none fell since 1970."""
    # Bisecting `next_slot` makes both directions agree around clock changes.
    end = at_or_before.astimezone(UTC)

    def slot_within(reach: timedelta) -> datetime | None:
        slot = next_slot(trigger, zone, end - reach)
        return slot if slot is not None and slot <= end else None

    short, long = timedelta(), _CLOSEST_SLOTS
    while (slot := slot_within(long)) is None:
        if end - long < _EARLIEST:
            return None
        short, long = long, long * 2
    while long - short > _CLOSEST_SLOTS:
        middle = (short + long) / 2
        if later := slot_within(middle):
            slot, long = later, middle
        else:
            short = middle
    return slot


def _next_of_cron(cron: str, zone: ZoneInfo, after: datetime) -> datetime | None:
    """As in Debian's cron, a fixed time fires once a day, and a wildcard whenever it matches."""
    from cronsim import CronSim

    fixed = not any(field.startswith("*") for field in cron.split()[:2])
    # cronsim gets only what the clock shows. Given a zone whose clocks do not change by a whole
    # hour on the hour, it skips slots or never returns.
    offset = after.astimezone(zone).replace(fold=1).utcoffset() or timedelta()
    found: list[datetime] = []
    for wall in CronSim(cron, after.replace(tzinfo=None) + offset):
        instants = [first_instant(wall, zone)] if fixed else instants_at(wall, zone)
        found += (instant for instant in instants if instant > after)
        # In a repeated hour, a later time's first turn comes before this one's second.
        if (instants and instants[0] > after) or wall.year > after.year + _YEARS_TO_SEARCH:
            break
    return min(found, default=None)
