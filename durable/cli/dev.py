"""`durable dev`. This process keeps the port and the token, and never imports the user's code."""

import asyncio
import dataclasses
import os
import pickle
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from durable.cli import terminal
from durable.cli.arguments import names_object
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.cli.dev_process import EXIT_SECONDS, NO_SUCH_APP, Plan
from durable.cli.trials import Replace
from durable.cli.ui import Site, stop_on_signal
from durable.errors import ConfigurationError
from durable.store.local import LocalDatabase
from durable.store.location import LOCAL


async def dev(
    app: str,
    graphs: Path | None = None,
    /,
    *,
    replace: Replace = False,
    site: Site | None = None,
    target: Target = DEFAULT_TARGET,
) -> int:
    """Run a database, a worker and the dashboard, and reload when code or a graph changes.

    Parameters
    ----------
    app
        The MODULE:APP that has the step types, from the current directory.
    graphs
        A folder of graphs to keep published, one file, or MODULE:NAME. By default "graphs", if
        there is one.
    """
    site = site or Site()
    folder = _find(graphs)
    with site.listen() as listener:
        stop = stop_on_signal()
        async with _database(target) as located:
            site.announce(listener)
            plan = Plan(app, folder, site, located, replace)
            return await _reload_on_change(plan, listener, stop)


def _find(graphs: Path | None) -> Path | None:
    if graphs is None:
        return Path("graphs") if Path("graphs").is_dir() else None
    if not (graphs.exists() or names_object(graphs)):
        raise ConfigurationError(f"There is no folder or file {graphs}. Check the path.")
    return graphs


@asynccontextmanager
async def _database(target: Target) -> AsyncIterator[Target]:
    """Migrate the database. The local one is left as it was found, running or not."""
    located, local = dataclasses.replace(target, database=target.locate().url), LocalDatabase()
    ours = located.database == LOCAL and not local.status().running
    try:
        async with dataclasses.replace(located, codec=None).connect(migrate=True):
            pass
        yield located
    finally:
        if ours:
            local.stop()


async def _reload_on_change(plan: Plan, listener: socket.socket, stop: asyncio.Event) -> int:
    async with AsyncExitStack() as running:
        process, reported = None, False
        async for changed in _changes(plan.graphs, stop):
            if changed:
                terminal.note(f"{os.path.relpath(changed[0])} has changed. Reloading.")  # noqa: ASYNC240
                plan = dataclasses.replace(plan, first=False)
            if changed or process is None:
                await running.aclose()
                process = await running.enter_async_context(_running(plan, listener))
                reported = False
            elif process.returncode == NO_SUCH_APP:
                return 1
            elif process.returncode is not None and not reported:
                terminal.complain("The app's process has ended. Save a file to start it again.")
                reported = True
    return 0


async def _changes(graphs: Path | None, stop: asyncio.Event) -> AsyncIterator[list[str]]:
    """Yield the files that have changed, and often none. The first yield means it is watching."""
    from watchfiles import Change, PythonFilter, awatch

    named = None
    if graphs and not names_object(graphs):
        named = Path(os.path.realpath(graphs))  # noqa: ASYNC240
    folders = {Path.cwd(), *([named.parent if named.is_file() else named] if named else [])}
    is_code = PythonFilter()

    def matters(change: Change, path: str) -> bool:
        file = Path(path)
        is_graph = file == named or (file.parent == named and file.suffix.lower() == ".json")
        return is_graph or is_code(change, path)

    async for changes in awatch(
        *folders,
        watch_filter=matters,
        stop_event=stop,
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        yield sorted(path for _, path in changes)


@asynccontextmanager
async def _running(
    plan: Plan, listener: socket.socket
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run the app in a process group of its own, until our end of its lifeline closes."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            ours.sendall(pickle.dumps(plan))
            shared = theirs.fileno(), listener.fileno()
            # With no bytecode, since Python takes it for fresh if an edit kept size and second.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-BPum", "durable.cli.dev_process", *map(str, shared)),
                pass_fds=shared,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            ours.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), EXIT_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
