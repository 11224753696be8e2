"""Times, counts and long text as the pages put them."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from durable import payloads
from durable.graph.wording import span

_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1))


def utc(instant: datetime, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    """Write an instant as logs do."""
    return instant.astimezone(UTC).strftime(pattern)


def roughly(duration: timedelta) -> str:
    """Write a length of time in one unit, rounded so that nearly three days are not two."""
    seconds = max(duration.total_seconds(), 0)
    unit, size = next((pair for pair in _UNITS if seconds >= pair[1]), _UNITS[-1])
    return f"{round(seconds / size)}{unit}"


def since(instant: datetime) -> timedelta:
    """Return how long ago an instant was."""
    return datetime.now(UTC) - instant


def relative(instant: datetime) -> str:
    """Say how long ago an instant was, or how far ahead it is."""
    past = since(instant)
    if abs(past) < timedelta(seconds=1):
        return "now"
    return f"{roughly(past)} ago" if past > timedelta() else f"in {roughly(-past)}"


def clock(instant: datetime) -> str:
    """Write the time of day, with the date unless it is today's."""
    today = instant.astimezone(UTC).date() == datetime.now(UTC).date()
    return utc(instant, "%H:%M:%S" if today else "%b %d, %H:%M:%S")


def counted(count: int, noun: str = "") -> str:
    """Write a count, with its noun if it has one."""
    return f"{count:,} {noun}{'s' * (count != 1)}" if noun else f"{count:,}"


FILTERS: dict[str, Callable[..., object]] = {
    "utc": utc,
    "span": span,
    "roughly": roughly,
    "since": since,
    "relative": relative,
    "clock": clock,
    "counted": counted,
    "clipped": payloads.storable,
}
