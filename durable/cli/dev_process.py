"""The process in which `durable dev` runs one state of the user's code and graphs."""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
import threading
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from durable.cli import terminal
from durable.cli.arguments import read_source
from durable.cli.connecting import Target
from durable.cli.templates import say_synced
from durable.cli.trials import on_trial
from durable.cli.ui import Site, stop_on_signal
from durable.client import folder_sync
from durable.client.publishing import Publisher
from durable.errors import DurableError
from durable.steps.app import App
from durable_worker.exiting import exit_after
from durable_worker.loading import load_app
from durable_worker.logs import configure_logging
from durable_worker.telemetry import Exports
from durable_worker.worker import Worker

log = logging.getLogger("durable.worker")

NO_SUCH_APP = 78
EXIT_SECONDS = 5
_GRACE_SECONDS = 1  # A step that takes longer is run again by the new code.


@dataclass(frozen=True, slots=True)
class Plan:
    """What to run. `first` is false after a reload."""

    app: str
    graphs: Path | None
    site: Site
    target: Target
    replace: bool
    first: bool = True


def main() -> int:
    """Read a plan from one inherited socket, and serve on the other until the first closes."""
    lifeline, listener = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    for inherited in (lifeline, listener):
        inherited.set_inheritable(False)
    plan: Plan = pickle.load(lifeline.makefile("rb"))
    threading.Thread(target=_stop_when_cut, args=[lifeline], daemon=True).start()
    configure_logging("text", "info")
    try:
        app = load_app(plan.app)
    except DurableError as error:
        terminal.complain(str(error))
        if plan.first and error.__cause__ is None:  # The command is wrong, and not the code.
            return NO_SUCH_APP
        app = None
    with Exports() as exports:
        # Not `asyncio.run`, which would wait for ever on a handler that ignores cancellation.
        asyncio.new_event_loop().run_until_complete(_serve(plan, app, listener, exports))
    return 0


async def _serve(plan: Plan, app: App | None, listener: socket.socket, exports: Exports) -> None:
    stop, location = stop_on_signal(), plan.target.locate()
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(plan.target.connect(app))
        state = "No worker runs until that is mended. The dashboard is up."
        if app:
            if plan.graphs:
                await _sync(on_trial(client, replace=plan.replace), plan.graphs)
            worker = Worker(app, location.url, schema=location.schema, grace=_GRACE_SECONDS)
            worker.on_lifespan_entered = exports.begin
            try:
                await stack.enter_async_context(worker)
                state = f"Ready: serving {plan.app}."
            except Exception:  # From the app's lifespan.
                log.exception("The worker could not start.")
        terminal.note(state)
        await plan.site.serve(client, listener, stop)


async def _sync(publisher: Publisher, graphs: Path) -> None:
    try:
        results = await folder_sync.sync(publisher, read_source(graphs))
    except DurableError as error:
        terminal.complain(str(error))
    else:
        say_synced([result for result in results if result.outcome != "unchanged"])


def _stop_when_cut(lifeline: socket.socket) -> None:
    """It also closes when `durable dev` is killed, so nothing here outlives that."""
    lifeline.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(EXIT_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    exit_after(main)
