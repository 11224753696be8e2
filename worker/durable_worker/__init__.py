"""The worker process, and the same thing for use inside another program."""

from typing import TYPE_CHECKING

__all__ = ["Worker"]

if TYPE_CHECKING:
    from durable_worker.worker import Worker
else:  # It is imported when first used, so that a command loads only what it needs.

    def __getattr__(name: str) -> object:
        if name != "Worker":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from durable_worker.worker import Worker

        return Worker
