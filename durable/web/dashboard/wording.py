"""Times, counts and long text as the pages put them."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from durable import payloads

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def utc(instant: datetime, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    """Write an instant as logs do."""
    return instant.astimezone(UTC).strftime(pattern)


def span(duration: timedelta, parts: int = 2) -> str:
    """Write a length of time in its largest units."""
    seconds = max(duration.total_seconds(), 0)
    if seconds < 10 and parts > 1:
        return f"{max(seconds * 1000, 1):.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    amounts: list[tuple[int, str]] = []
    # It is rounded to the last unit shown, so that nearly three days do not read as two.
    sizes = [size for _, size in _UNITS if size <= seconds][:parts] or [1]
    left = round(seconds / sizes[-1]) * sizes[-1]
    for unit, size in _UNITS:
        amount, left = divmod(left, size)
        if amount or amounts:
            amounts.append((amount, unit))
    return " ".join(f"{amount} {unit}" for amount, unit in amounts[:parts] if amount) or "0 s"


def since(instant: datetime) -> timedelta:
    """Return how long ago an instant was."""
    return datetime.now(UTC) - instant


def relative(instant: datetime) -> str:
    """Say how long ago an instant was, or how far ahead it is."""
    past = since(instant)
    if abs(past) < timedelta(seconds=1):
        return "now"
    return f"{span(past, 1)} ago" if past > timedelta() else f"in {span(-past, 1)}"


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
    "since": since,
    "relative": relative,
    "clock": clock,
    "counted": counted,
    "clipped": payloads.storable,
}
