"""Gathering the requests of many instances into one statement."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from durable.errors import DatabaseUnavailable

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MOST_BYTES = 8 * 2**20


class Batcher(Generic[Item, Answer]):
    """Sends at once when idle, and gathers while its statements are in flight. It has no timer."""

    def __init__(
        self,
        send: Callable[[list[Item]], Awaitable[Sequence[Answer]]],
        *,
        lanes: int = 1,
        most: int = 500,
    ) -> None:
        self._send = send
        self._lanes = lanes
        self._most = most
        self._waiting: deque[tuple[Item, int, asyncio.Future[Answer]]] = deque()
        self._senders: set[asyncio.Task[None]] = set()

    def submit(self, item: Item, size: int = 0) -> asyncio.Future[Answer]:
        """Return the future answer to one item of about `size` bytes."""
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Answer] = loop.create_future()
        self._waiting.append((item, size, answer))
        if len(self._senders) < self._lanes:
            self._senders.add(loop.create_task(self._send_all()))
        return answer

    def close(self) -> None:
        """Stop sending."""
        for sender in self._senders:
            sender.cancel()

    async def _send_all(self) -> None:
        try:
            while self._waiting:
                items: list[Item] = []
                answers, room = [], _MOST_BYTES
                while self._waiting and len(items) < self._most and room > 0:
                    item, size, answer = self._waiting.popleft()
                    items.append(item)
                    answers.append(answer)
                    room -= size
                await self._answer(items, answers)
        finally:
            self._senders.discard(asyncio.current_task())

    async def _answer(self, items: list[Item], answers: list[asyncio.Future[Answer]]) -> None:
        try:
            results = await self._send(items)
        except Exception as error:
            if len(items) > 1 and not isinstance(error, DatabaseUnavailable):
                # One bad value must not fail its neighbours, so find it by halves.
                half = len(items) // 2
                await self._answer(items[:half], answers[:half])
                await self._answer(items[half:], answers[half:])
                return
            for answer in answers:
                if not answer.done():
                    answer.set_exception(error)
        else:
            for answer, result in zip(answers, results, strict=True):
                if not answer.done():
                    answer.set_result(result)
