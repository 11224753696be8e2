"""The database's time, without a round trip for each reading."""

from datetime import UTC, datetime
from time import monotonic


class DatabaseClock:
    """Follows the database's clock from the times that its replies carry.

    The host's wall clock is never read, so it may be wrong by any amount.
    """

    __slots__ = ("_offset",)

    def __init__(self) -> None:
        self._offset = float("-inf")

    def observe(self, reading: datetime, asked_at: float) -> None:
        """Learn from a reply that has just come, to a statement sent at this `monotonic` time."""
        # The reading was taken somewhere between the question and the answer. Moving only as far
        # as that demands lets the tightest bounds win, and still follows a clock that jumps.
        seconds = reading.timestamp()
        self._offset = min(max(self._offset, seconds - monotonic()), seconds - asked_at)

    def now(self) -> datetime:
        """Return the time, which is never before the latest reading."""
        return datetime.fromtimestamp(monotonic() + self._offset, UTC)
