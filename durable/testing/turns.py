"""Who drives: one caller at a time, or the user's code that this caller is waiting for."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(slots=True)
class Turn:
    """`running` is the latest instance that it began."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    running: asyncio.Task[None] | None = None


inner_turn: ContextVar[Turn | None] = ContextVar("inner_turn", default=None)


@contextmanager
def own_turn() -> Iterator[None]:
    """Let a handler or a listener wait for a result, which would otherwise wait for itself."""
    token = inner_turn.set(Turn())
    try:
        yield
    finally:
        inner_turn.reset(token)
