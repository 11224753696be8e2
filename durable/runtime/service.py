"""The loop that every background duty runs in."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from durable.runtime.outages import persist

log = logging.getLogger("durable.worker")

POLL_SECONDS = 0.5
"""How long work can lie unseen when the hint for it is lost, or was never sent."""
LOCKED_SECONDS = 0.005
"""The rest after a pass that had to skip a locked row. Locks are held only this briefly."""


class Service:
    """A loop that does one pass of some work, then rests until it is due or woken."""

    def __init__(self, name: str, one_pass: Callable[[], Awaitable[float]]) -> None:
        self._name = name
        self.one_pass = one_pass
        self._woken = asyncio.Event()

    def wake(self) -> None:
        """Have the next pass begin now, or straight after the one in progress."""
        self._woken.set()

    async def run(self, pause_after: Callable[[float], float] = lambda _: 0) -> NoReturn:
        """Loop until cancelled. Each pass returns the seconds to rest.

        `pause_after` is given a pass's seconds, and returns a rest that no waking cuts short.
        """
        loop = asyncio.get_running_loop()
        while True:
            self._woken.clear()
            began = loop.time()
            try:
                rest = await persist(self.one_pass)
            except Exception:
                log.exception("The %s service failed. It will try again.", self._name)
                await asyncio.sleep(1)
                continue
            alarm = loop.call_later(rest, self._woken.set)
            try:
                if rest > 0 and (pause := pause_after(loop.time() - began)):
                    await asyncio.sleep(pause)
                await self._woken.wait()
            finally:
                alarm.cancel()
