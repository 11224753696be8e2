"""The PostgreSQL that tests use."""

import atexit
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from durable.store.local import LocalDatabase

# It acts when its input ends, which is when the tests' process does, even by `kill -9`.
_SWEEPER = """
import pathlib, shutil, sys
sys.stdin.read()
directory, *sys.path = sys.argv[1:]
from durable.store.local import LocalDatabase
LocalDatabase(pathlib.Path(directory)).stop(immediate=True)
shutil.rmtree(directory, ignore_errors=True)
"""

_starting = threading.Lock()


def database_url() -> str:
    """Return `DURABLE_TEST_DATABASE_URL`, or else start a database that ends with this process.

    `DURABLE_DATABASE_URL` is never read, because it may name production.
    """
    with _starting:
        return os.environ.get("DURABLE_TEST_DATABASE_URL", "").strip() or _throwaway()


@cache
def _throwaway() -> str:
    directory = tempfile.mkdtemp(prefix="durable-test-")
    sweeper = subprocess.Popen(
        [sys.executable, "-c", _SWEEPER, directory, *map(os.path.abspath, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Out of reach of Ctrl-C.
    )
    atexit.register(_sweep, sweeper)
    return LocalDatabase(Path(directory), fsync=False).start()


def _sweep(sweeper: "subprocess.Popen[bytes]") -> None:
    # A forked child that is still alive keeps the input open. The sweep then waits for it.
    with suppress(subprocess.TimeoutExpired):
        sweeper.communicate(timeout=5)
