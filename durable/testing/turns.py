"""Taking turns at driving the engine.

One caller drives at a time. A handler that it is running may itself wait for a result, and so has
to drive too: it gets a turn of its own, inside its caller's.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(slots=True)
class Turn:
    """The right to drive. `running` is the task of the last instance that its holder began."""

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
