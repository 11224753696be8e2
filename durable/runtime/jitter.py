"""Jitter: the random part of a backoff, which keeps retries from coming all at once."""

import random
from contextvars import ContextVar

steady: ContextVar[bool] = ContextVar("steady", default=False)
"""Set by the test kit and by dry runs, so that a retry falls due at the same time in each run."""


def jitter() -> float:
    """Return a number in [0, 1), for `Policy.delay`."""
    return 0 if steady.get() else random.random()
