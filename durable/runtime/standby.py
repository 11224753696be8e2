"""Instances that are claimed a moment before their timers, so that they go on at the very instant.

Waking, claiming and replaying an instance is half the cost of its next step. Done beforehand, none
of that makes a timer late, however many fall due together.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

LEAD = timedelta(seconds=0.25)
"""How long before its timer an instance is woken."""
MOST_BYTES = 32 * 1024
"""A larger instance is not worth the memory."""

_PER_SLOT = 10  # About as many as a slot gets through in the time that they may wait for one.
_SLOT_SECONDS = 0.25  # After this, another worker is more likely to have room.


class Standby:
    """They take no slot until they are due, and then go before any new claim.

    `held` is all that the process holds: these, and the instances that are running.
    """

    def __init__(self, slots: int, held: Sized, on_slot_freed: Callable[[], None]) -> None:
        self._slots = slots
        self._held = held
        self._on_slot_freed = on_slot_freed
        self._early: dict[asyncio.Future[bool], asyncio.TimerHandle] = {}
        self._due: deque[tuple[asyncio.Future[bool], float]] = deque()
        self._reserved = 0
        self._overdue: asyncio.TimerHandle | None = None

    @property
    def early(self) -> int:
        """How many are not yet due."""
        return len(self._early)

    @property
    def has_room(self) -> bool:
        """Whether another may stand by."""
        return len(self._early) < self._slots * _PER_SLOT

    async def wait(self, seconds: float) -> bool:
        """Give up a slot for so long, and say whether one was had again in good time."""
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[bool] = loop.create_future()
        self._early[turn] = loop.call_later(seconds, self._fall_due, turn)
        self._on_slot_freed()
        return await turn

    @contextmanager
    def reserving(self, slots: int) -> Iterator[None]:
        """Keep slots for a claim that is on its way."""
        self._reserved += slots
        try:
            yield
        finally:
            self._reserved -= slots
            self.fill_slots()

    def fill_slots(self) -> None:
        """Let those that are due go on, as far as there is room."""
        running = len(self._held) - len(self._early) - len(self._due)
        for _ in range(min(len(self._due), self._slots - running - self._reserved)):
            self._answer(had_slot=True)

    def dismiss(self) -> None:
        """Turn them all away, due or not."""
        while self._early:
            turn, timer = self._early.popitem()
            timer.cancel()
            self._due.append((turn, 0))
        while self._due:
            self._answer(had_slot=False)

    def _fall_due(self, turn: asyncio.Future[bool]) -> None:
        del self._early[turn]
        self._due.append((turn, monotonic() + _SLOT_SECONDS))
        self.fill_slots()
        if not self._overdue:
            self._turn_away_overdue()

    def _turn_away_overdue(self) -> None:
        self._overdue, now = None, monotonic()
        while self._due and self._due[0][1] <= now:
            self._answer(had_slot=False)
        if self._due:
            loop = asyncio.get_running_loop()
            self._overdue = loop.call_later(self._due[0][1] - now, self._turn_away_overdue)

    def _answer(self, *, had_slot: bool) -> None:
        turn, _ = self._due.popleft()
        if not turn.done():
            turn.set_result(had_slot)
