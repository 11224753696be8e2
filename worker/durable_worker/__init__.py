"""The worker: the `durable-worker` process, and a `Worker` to embed in another program."""

from durable_worker.worker import Worker

__all__ = ["Worker"]
