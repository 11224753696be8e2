"""The rules for the children that one visit waits for.

A `map`, a `parallel` and a waiting `start_workflow` each open a fan. The parent sleeps until its
fan has settled, so that a child's end costs the same however many siblings it has.

    OPEN      children start, `width` at a time -> SETTLED when all have ended
              one decides the join, or the parent abandons its visit -> CLOSING
    CLOSING   the live ones are cancelled -> SETTLED, or UNDOING if there is a winner
    UNDOING   those that completed compensate, the last first, sparing a winner -> SETTLED
    SETTLED   the parent is retried -> OPEN; the parent is undone -> UNDOING
"""

from dataclasses import dataclass
from enum import StrEnum

from durable import limits


class Join(StrEnum):
    """What decides a fan before all its children have ended."""

    ALL = "all"
    """The first that does not complete."""
    ANY = "any"
    """The first that completes."""
    EACH = "each"
    """Nothing."""


class FanStage(StrEnum):
    """Where a fan stands."""

    OPEN = "open"
    CLOSING = "closing"
    UNDOING = "undoing"
    SETTLED = "settled"


class Word(StrEnum):
    """What a fan is told: by a child that has ended, or by its parent."""

    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    OPEN = "open"
    ABANDON = "abandon"
    RETRY = "retry"
    UNDO = "undo"


@dataclass(slots=True)
class Fan:
    """A fan's progress. Children have the positions 0 to `size` - 1."""

    size: int
    width: int
    join: Join
    collects: bool
    stage: FanStage = FanStage.OPEN
    started: int = 0
    live: int = 0
    decider: int | None = None
    result_bytes: int = 0
    abandoned: bool = False
    undo_below: int = 0
    spared: int | None = None

    @property
    def room(self) -> int:
        """How many more children may be live."""
        return max(self.width - self.live, 0)

    @property
    def overflowed(self) -> bool:
        """Whether the results are past the limit."""
        return self.result_bytes > limits.MAP_RESULT_BYTES


@dataclass(slots=True)
class Orders:
    """What is to be done for a fan at once, in this order."""

    retry: bool = False
    """Recall the children that did not complete."""
    cancel: bool = False
    """Cancel the live children."""


def hear(fan: Fan, word: Word, position: int | None, result_bytes: int, orders: Orders) -> None:
    """Take in one word, and add what it calls for to `orders`."""
    match word:
        case Word.COMPLETED | Word.FAILED | Word.CANCELLED:
            fan.live -= 1
            fan.result_bytes += result_bytes if fan.collects and word is Word.COMPLETED else 0
            decides = Join.ANY if word is Word.COMPLETED else Join.ALL
            if fan.stage is FanStage.OPEN and (fan.join is decides or fan.overflowed):
                fan.decider = position
                _close(fan, orders)
        case Word.ABANDON:
            fan.abandoned = True
            _close(fan, orders)
        case Word.RETRY if fan.abandoned:
            fan.abandoned = False
            if not (fan.overflowed or has_winner(fan)):
                fan.stage, fan.decider, orders.retry = FanStage.OPEN, None, True
                orders.cancel = False
        case Word.UNDO:
            _begin_undoing(fan, spared=None)


def has_winner(fan: Fan) -> bool:
    """Say whether a child has won a join of `any`."""
    return fan.join is Join.ANY and fan.decider is not None


def close_if_drained(fan: Fan) -> None:
    """Move on from CLOSING once the cancelled children have ended."""
    if fan.stage is FanStage.CLOSING and not fan.live:
        if has_winner(fan):  # A loser may have completed before its cancel reached it.
            _begin_undoing(fan, spared=fan.decider)
        else:
            fan.stage = FanStage.SETTLED


def to_start(fan: Fan) -> range:
    """Return the positions that start now, and count them as live."""
    count = min(fan.room, fan.size - fan.started) if fan.stage is FanStage.OPEN else 0
    fan.started, fan.live = fan.started + count, fan.live + count
    return range(fan.started - count, fan.started)


def settle_if_idle(fan: Fan) -> None:
    """Settle a fan that has started or recalled all that it could, and has no child live."""
    if not fan.live:
        fan.stage = FanStage.SETTLED


def _close(fan: Fan, orders: Orders) -> None:
    if fan.stage is FanStage.OPEN:
        fan.stage, orders.cancel = FanStage.CLOSING, True


def _begin_undoing(fan: Fan, spared: int | None) -> None:
    fan.stage, fan.undo_below, fan.spared = FanStage.UNDOING, fan.started, spared
