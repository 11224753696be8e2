"""The loop that every background duty runs in."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NoReturn

from durable.runtime.outages import persist

log = logging.getLogger("durable.worker")

POLL_SECONDS = 0.5
"""How long work can lie unseen when the hint for it is lost, or was never sent."""
MOMENT_SECONDS = 0.01
"""The longest that work is held back so that more can be done in one statement."""
LOCKED_SECONDS = 0.005
"""The rest after a pass that had to skip a locked row. Locks are held only this briefly."""


class Service:
    """A loop that does one pass of some work, then rests until it is due or woken."""

    def __init__(self, name: str, one_pass: Callable[[], Awaitable[float]]) -> None:
        self._name = name
        self.one_pass = one_pass
        self._woken = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf

    def wake(self, within: float = 0) -> None:
        """Have the next pass begin within so many seconds, or after the one in progress."""
        if within <= 0:
            self._woken.set()
        elif (at := monotonic() + within) < self._alarm_at:
            self._disarm()
            self._alarm = asyncio.get_running_loop().call_later(within, self._woken.set)
            self._alarm_at = at

    async def run(self, pause_after: Callable[[float], float] = lambda _: 0) -> NoReturn:
        """Loop until cancelled. Each pass returns the seconds to rest.

        `pause_after` is given a pass's seconds, and returns a rest that no waking cuts short.
        """
        try:
            while True:
                self._woken.clear()
                self._disarm()
                began = monotonic()
                try:
                    rest = await persist(self.one_pass)
                except Exception:
                    log.exception("The %s service failed. It will try again.", self._name)
                    await asyncio.sleep(1)
                    continue
                self.wake(within=rest)
                if rest <= 0:
                    await asyncio.sleep(0)
                elif rest > MOMENT_SECONDS and (pause := pause_after(monotonic() - began)):
                    await asyncio.sleep(pause)
                await self._woken.wait()
        finally:
            self._disarm()

    def _disarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, math.inf
