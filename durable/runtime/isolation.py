"""Letting a step that may be killing its process run with nothing beside it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Gate:
    """Counts running attempts, and holds new ones back while any suspect wants the process."""

    def __init__(self) -> None:
        self.suspects = 0
        self._running = 0
        self._turn = asyncio.Lock()
        self._empty = asyncio.Event()
        self._open = asyncio.Event()

    def __enter__(self) -> None:
        self._running += 1

    def __exit__(self, *_: object) -> None:
        self._running -= 1
        if self.suspects and not self._running:
            self._empty.set()

    async def opened(self) -> None:
        """Wait until no suspect is left."""
        await self._open.wait()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Wait for the running attempts to end, and let no other begin during the block."""
        self.suspects += 1
        self._open.clear()
        try:
            async with self._turn:
                while self._running:
                    self._empty.clear()
                    await self._empty.wait()
                yield
        finally:
            self.suspects -= 1
            if not self.suspects:
                self._open.set()
