"""One worker process, from its app's import to its last flush."""

import asyncio
import faulthandler
import gc
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack

import uvloop

from durable.store.location import locate
from durable_worker.loading import load_app
from durable_worker.options import Options
from durable_worker.stopping import Stop
from durable_worker.telemetry import Exports
from durable_worker.worker import Worker

log = logging.getLogger("durable.worker")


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
        retain=options.retain or None,
        migrate=not options.no_migrate,
    )


def run_until_stopped(
    worker: Worker, options: Options, on_ready: Callable[[], None] = lambda: None
) -> None:
    """Serve until SIGTERM or SIGINT. A second signal cuts the grace short."""
    faulthandler.enable()  # A crash in native code would otherwise leave no word in the log.
    # Steps make many short-lived objects and few cycles, so the default collects far too often.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    # Not `uvloop.run`, which would wait for ever on a handler that ignores cancellation.
    loop = uvloop.new_event_loop()
    with Exports() as exports:
        # Not before, because a provider can be set only once, and the app's own comes first.
        worker.on_lifespan_entered = exports.begin
        loop.run_until_complete(_serve(worker, options, on_ready))


async def _serve(worker: Worker, options: Options, on_ready: Callable[[], None]) -> None:
    stop = Stop(worker.settings.grace, worker.cut_grace_short, supervised=options.processes > 1)
    async with AsyncExitStack() as stack:
        starting = asyncio.create_task(stack.enter_async_context(worker))
        stopping = asyncio.create_task(stop.asked.wait())
        await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
        if starting.cancel():
            await asyncio.wait([starting])
        else:
            try:
                await starting
                location = locate(options.database, options.schema)
                log.info("Ready: serving %s on %s.", options.app, location)
                on_ready()
                await stopping
            finally:
                stopping.cancel()
            log.info("Stopping: running steps get their grace to finish.")
    log.info("Stopped.")
