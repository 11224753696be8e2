"""Gathering the requests of many instances into one statement."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Generic, TypeVar

from durable.errors import DatabaseUnavailable

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MOST_BYTES = 8 * 2**20
_LEAST_PATIENCE = 0.001  # While a statement is in flight.


class Batcher(Generic[Item, Answer]):
    """Sends at once when idle. What follows goes as a full batch, or once it has lost patience.

    Without that wait, a steady trickle would be sent as a statement for every item or two.
    """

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
        self._forming = False
        """A sender has been made, and has yet to take its items."""
        self._sent_at = -math.inf
        self._due_at = math.inf
        self._timer: asyncio.TimerHandle | None = None

    def submit(self, item: Item, size: int = 0, patience: float = 0) -> asyncio.Future[Answer]:
        """Return the future answer to one item of about `size` bytes.

        It may be held back until `patience` seconds after the last statement was sent.
        """
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, size, answer))
        if not self._forming:
            due_at = self._sent_at + (max(patience, _LEAST_PATIENCE) if self._senders else patience)
            if due_at < self._due_at or len(self._waiting) >= self._most:
                self._dispatch(due_at)
        return answer

    def close(self) -> None:
        """Stop sending."""
        self._waiting.clear()
        for sender in self._senders:
            sender.cancel()

    def _dispatch(self, due_at: float = math.inf) -> None:
        """Start a sender if the items are due, or else a timer. `due_at` can only hasten them."""
        if self._forming or not self._waiting:
            return
        self._due_at = min(self._due_at, due_at)
        if self._timer:
            self._timer.cancel()
        if len(self._waiting) < self._most and (wait := self._due_at - monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(wait, self._dispatch, -math.inf)
        elif len(self._senders) < self._lanes:
            self._forming = True
            self._senders.add(asyncio.create_task(self._send_next()))

    async def _send_next(self) -> None:
        items: list[Item] = []
        answers, room = [], _MOST_BYTES
        while self._waiting and len(items) < self._most and room > 0:
            item, size, answer = self._waiting.popleft()
            items.append(item)
            answers.append(answer)
            room -= size
        self._forming, self._sent_at, self._due_at = False, monotonic(), math.inf
        self._dispatch(self._sent_at + _LEAST_PATIENCE)
        try:
            await self._answer(items, answers)
        finally:
            self._senders.discard(asyncio.current_task())
            self._dispatch()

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
