"""One worker process, from its app's import to its last flush."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable

import uvloop

from durable.store.location import locate
from durable_worker.loading import load_app
from durable_worker.options import Options
from durable_worker.telemetry import exporting_traces
from durable_worker.worker import Worker

log = logging.getLogger("durable.worker")

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def build_worker(options: Options) -> Worker:
    """Import the app and check the options."""
    return Worker(
        load_app(options.app),
        options.database,
        schema=options.schema,
        concurrency=options.concurrency,
        queues=options.queues,
        roles=options.roles,
        lease=options.lease,
        grace=options.grace,
        once_connections=options.once_connections,
        migrate=not options.no_migrate,
    )


def run_until_stopped(
    worker: Worker, options: Options, on_ready: Callable[[], None] = lambda: None
) -> None:
    """Serve until SIGTERM or SIGINT. A second signal cuts the grace short."""
    # Steps make many short-lived objects and few cycles, so the default collects far too often.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    # Not `uvloop.run`, which would wait for ever on a handler that ignores cancellation.
    loop = uvloop.new_event_loop()
    with exporting_traces():
        loop.run_until_complete(_serve(worker, options, on_ready))


async def _serve(worker: Worker, options: Options, on_ready: Callable[[], None]) -> None:
    stop = asyncio.Event()

    def signalled() -> None:
        worker.cut_grace_short()
        stop.set()

    async with worker:
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, signalled)
        log.info("Ready: serving %s on %s.", options.app, locate(options.database, options.schema))
        on_ready()
        await stop.wait()
        log.info("Stopping: running steps get their grace to finish.")
    log.info("Stopped.")
