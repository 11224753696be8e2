"""Instances that are claimed a moment before their timers, so that they go on at the very instant.

Waking, claiming and replaying an instance is half the cost of its next step. Done beforehand, none
of that makes a timer late, however many fall due together.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sized
from datetime import timedelta

LEAD = timedelta(seconds=0.25)
"""How long before its timer an instance is woken, and how long after it that waits for a slot."""
MOST_BYTES = 32 * 1024
"""A larger instance is not worth the memory."""

_PER_SLOT = 10


class Standby:
    """They take no slot until they are due, and then go before any new claim."""

    def __init__(self, slots: int, held: Sized, on_slot_freed: Callable[[], None]) -> None:
        self._slots = slots
        self._held = held
        self._on_slot_freed = on_slot_freed
        self._early: dict[asyncio.Future[bool], asyncio.TimerHandle] = {}
        self._due: deque[asyncio.Future[bool]] = deque()
        self._overdue: asyncio.TimerHandle | None = None

    @property
    def unslotted(self) -> int:
        """How many held instances need not be counted against the slots when claiming."""
        return min(len(self._early), self._slots * _PER_SLOT)

    async def wait(self, seconds: float) -> bool:
        """Give up a slot for so long, and say whether one was had again in good time."""
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[bool] = loop.create_future()
        self._early[turn] = loop.call_later(seconds, self._fall_due, turn)
        self._on_slot_freed()
        return await turn

    def fill_slots(self) -> None:
        """Let those that are due go on, as far as there is room."""
        while self._due and len(self._held) - len(self._early) - len(self._due) < self._slots:
            self._answer(had_slot=True)
        if self._overdue and not self._due:
            self._overdue.cancel()
            self._overdue = None

    def dismiss(self) -> None:
        """Turn them all away, due or not."""
        while self._early:
            turn, timer = self._early.popitem()
            timer.cancel()
            self._due.append(turn)
        self._turn_away()

    def _fall_due(self, turn: asyncio.Future[bool]) -> None:
        del self._early[turn]
        self._due.append(turn)
        self.fill_slots()
        if self._due and not self._overdue:
            loop = asyncio.get_running_loop()
            self._overdue = loop.call_later(LEAD.total_seconds(), self._turn_away)

    def _turn_away(self) -> None:
        """Leave the rest to the queue, where another worker may have room for them."""
        self._overdue = None
        while self._due:
            self._answer(had_slot=False)

    def _answer(self, *, had_slot: bool) -> None:
        if not (turn := self._due.popleft()).done():
            turn.set_result(had_slot)
