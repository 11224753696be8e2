"""What signals mean to a worker process."""

import asyncio
import logging
import os
import signal
import threading
import time
from collections.abc import Callable

log = logging.getLogger("durable.worker")

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
HURRY = signal.SIGQUIT
"""How a supervisor passes on its second stop signal."""

_BLOCKED_SECONDS = 5


class Stop:
    """The first stop signal sets `asked`, and a second calls `hurry`.

    A `supervised` process takes only `HURRY` for the second: service managers signal every
    process, so it may hear of one stop both from them and from its supervisor.
    """

    def __init__(self, grace: float, hurry: Callable[[], None], *, supervised: bool) -> None:
        self.asked = asyncio.Event()
        self._grace = grace
        self._hurry = hurry
        self._supervised = supervised
        self._loop = asyncio.get_running_loop()
        self._signalled = False
        # Not the loop's own handlers, which are never called while a step blocks it.
        for number in (*STOP_SIGNALS, HURRY) if supervised else STOP_SIGNALS:
            signal.signal(number, self._heard)

    def _heard(self, number: int, frame: object) -> None:
        hurried = number == HURRY if self._supervised else self._signalled
        self._signalled = True
        self._loop.call_soon_threadsafe(self.asked.set)
        if hurried:
            self._loop.call_soon_threadsafe(self._hurry)
        watch = threading.Timer(0 if hurried else self._grace, self._exit_if_blocked)
        watch.daemon = True
        watch.start()

    def _exit_if_blocked(self) -> None:
        answered = threading.Event()
        while self._loop.is_running():
            answered.clear()
            self._loop.call_soon_threadsafe(answered.set)
            if not answered.wait(_BLOCKED_SECONDS) and self._loop.is_running():
                log.error(
                    "The event loop is still blocked after the grace. Exiting: other workers "
                    "will take over when the lease lapses."
                )
                os._exit(1)
            time.sleep(1)
