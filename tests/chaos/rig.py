"""A PostgreSQL that may be crashed, and the folder that its workers log to."""

import io
import shutil
import signal
import tempfile
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from durable.store.local import LocalDatabase
from tests.support.processes import WorkerProcesses


@dataclass(frozen=True)
class Rig:
    folder: Path
    database: LocalDatabase
    url: str
    processes: WorkerProcesses

    def tracebacks(self):
        """What workers logged as unexpected. No fault is a reason for one."""
        logs = (path.read_text() for path in sorted(self.folder.glob("worker-*.log")))
        return [part[:3000] for log in logs for part in log.split("Traceback (most")[1:]]


def unwind_on_sigterm():
    """The server would otherwise outlive a command that is told to stop."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextmanager
def private_rig(keep=None):
    """With `keep`, a new folder, the data and the logs are left there."""
    folder = Path(keep or tempfile.mkdtemp(prefix="durable-chaos-"))
    database = LocalDatabase(folder)
    url = database.start()
    processes = WorkerProcesses(url, "durable", folder)
    try:
        yield Rig(folder, database, url, processes)
    finally:
        with redirect_stdout(io.StringIO()):
            processes.__exit__()
        database.stop(immediate=True)
        if not keep:
            shutil.rmtree(folder)
