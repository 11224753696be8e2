"""The demo's worker processes."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Self, TypeVar

from durable.errors import DurableError
from durable.store.location import Location

T = TypeVar("T")

LEASE_SECONDS = 2
_SLOTS = 25  # Far fewer than the orders, so that both workers get some.
_PATIENCE_SECONDS = 60


class DemoFailed(DurableError):
    """The demo did not get to its end."""


class Workers:
    """Starts workers, and kills those that are left when its block ends."""

    def __init__(self, location: Location) -> None:
        # A user's own DURABLE_QUEUES or DURABLE_HEALTH_PORT is not meant for these workers.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("DURABLE_")}
        self._environment = inherited | {
            "DURABLE_DATABASE_URL": location.url,
            "DURABLE_SCHEMA": location.schema,
        }
        self._stack = ExitStack()
        self._workers: dict[int, tuple[subprocess.Popen[bytes], Path]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self) -> int:
        """Start a worker, and return its process id."""
        # An empty folder, where no file of the user's can shadow a module.
        folder = self._stack.enter_context(TemporaryDirectory(prefix="durable-demo-"))
        log = Path(folder, "worker.log")
        options = [f"--lease={LEASE_SECONDS}", f"--concurrency={_SLOTS}"]
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "durable_worker", "durable.cli.demo.shop:app", *options],
                cwd=folder,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        self._workers[process.pid] = process, log
        return process.pid

    def kill(self, pid: int) -> None:
        """Send SIGKILL to one of these workers."""
        process, _ = self._workers.pop(pid)
        process.kill()
        process.wait()

    async def ready(self) -> bool:
        """Say whether every worker is taking work."""
        return all(b"Ready" in log.read_bytes() for _, log in self._workers.values())

    async def until(self, what: str, condition: Callable[[], Awaitable[T | None]]) -> T:
        """Return the first true value of `condition`, unless a worker or the patience gives out."""
        deadline = monotonic() + _PATIENCE_SECONDS
        while not (value := await condition()):
            for pid, (process, log) in self._workers.items():
                if process.poll() is not None:
                    said = log.read_text(errors="replace").strip()[-2000:]
                    raise DemoFailed(f"Worker {pid} ended with {process.returncode}.\n{said}")
            if monotonic() > deadline:
                raise DemoFailed(f"Gave up after {_PATIENCE_SECONDS} s of waiting for {what}.")
            await asyncio.sleep(0.02)
        return value
