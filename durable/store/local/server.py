"""The server's processes: finding, launching and ending them.

A pid proves nothing after a crash, because it may have been reused. Two marks are used instead:

- Every process of the server has a name for its data directory in its command line. Only
  processes with that name are ever signalled.
- Every process inherits a descriptor that holds a lock on the data directory. The lock is free
  exactly when the last of them has gone, and only then is the pid file removed.
"""

import fcntl
import os
import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from durable.errors import DatabaseUnavailable
from durable.store.local.account import Account
from durable.store.local.address import PORT, Address
from durable.store.local.binaries import Binaries
from durable.store.local.cluster import opened

# Seconds to allow for crash recovery, or for the last checkpoint, on a slow disk.
PATIENCE = 120
# Seconds to allow for killed processes to go.
KILL_PATIENCE = 10


@dataclass(frozen=True, slots=True)
class Postmaster:
    """The main process of a live server."""

    process: psutil.Process
    address: Address


@dataclass(frozen=True, slots=True)
class Server:
    """The server of one data directory, running or not."""

    data: Path
    log: Path
    fsync: bool = True

    def postmaster(self) -> Postmaster | None:
        """Return the main process, if it is alive and has got as far as making its socket."""
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            pid, _, _, _, sockets, *_ = (self.data / "postmaster.pid").read_bytes().split(b"\n")
            process = psutil.Process(int(pid))
            if sockets and f"--cluster_name={self._name()}" in process.cmdline():
                return Postmaster(process, Address(Path(os.fsdecode(sockets))))
        return None

    def launch(self, binaries: Binaries, account: Account) -> Address:
        """Start the server, after a crash too, and wait until it accepts connections."""
        self.clear_remains()
        account.take(self.data)
        address = Address.for_data(self.data)
        address.prepare(account)
        settings = {
            "cluster_name": self._name(),
            "listen_addresses": "",
            "port": PORT,
            "unix_socket_directories": address.directory,
            "unix_socket_permissions": "0700",
            "max_connections": 300,
            "fsync": "on" if self.fsync else "off",
        }
        options = shlex.join(f"--{name}={value}" for name, value in settings.items())
        command = [str(binaries.folder / "pg_ctl"), "start", "-s", f"-t{PATIENCE}", "-o", options]
        with suppress(FileNotFoundError):
            self.log.replace(f"{self.log}.old")
        with opened(self.data) as descriptor, open(self.log, "ab", opener=_private) as log:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            pg_ctl = account.run(command, data=(self.data, descriptor), output=log.fileno())
        if pg_ctl.returncode != 0:
            ending = self.log.read_text(errors="replace").splitlines()[-10:]
            raise DatabaseUnavailable(
                "\n".join(
                    [f"The local database did not start. Mend what {self.log} says:", *ending]
                )
            )
        return address

    def await_ready(self) -> Address | None:
        """Wait for a live server to accept connections. Return None if it needs launching."""
        for _ in _polls(PATIENCE):
            postmaster = self.postmaster()
            if postmaster is None:
                return None
            if not postmaster.address.is_served_by(self.data.stat().st_uid):
                self.shut_down(immediate=False)
                return None
            if postmaster.address.accepts_connections():
                return postmaster.address
        raise DatabaseUnavailable(
            f"The local database is running, but accepted no connection in {PATIENCE} seconds. "
            f"See {self.log} for the cause."
        )

    def shut_down(self, *, immediate: bool) -> bool:
        """End every process of the server. Return whether it was running."""
        if postmaster := self.postmaster():
            with suppress(psutil.NoSuchProcess):
                postmaster.process.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            if not any(self.postmaster() is None for _ in _polls(PATIENCE)):
                raise DatabaseUnavailable(
                    f"The local database (process {postmaster.process.pid}) did not stop in "
                    f"{PATIENCE} seconds. See {self.log} for the cause, or kill that process."
                )
            # It removes its pid file a moment before it exits.
            any(self._is_vacant() for _ in _polls(1))
        self.clear_remains()
        Address.for_data(self.data).remove()
        return postmaster is not None

    def clear_remains(self) -> None:
        """End the backends that outlived a killed server, and remove its pid file."""
        name = self._name()
        for _ in _polls(KILL_PATIENCE):
            if self._is_vacant():
                (self.data / "postmaster.pid").unlink(missing_ok=True)
                return
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if process.name() == "postgres" and name in " ".join(process.cmdline()):
                        process.kill()
        raise DatabaseUnavailable(
            f"{self.data} is in use by a server that is out of reach, perhaps in another "
            "container. Stop it there, or set DURABLE_DATA_DIR to another folder."
        )

    def _name(self) -> str:
        # Not from the path, which can change under a running server.
        found = self.data.stat()
        return f"durable-{found.st_dev:x}-{found.st_ino:016x}"

    def _is_vacant(self) -> bool:
        with opened(self.data) as descriptor:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            # Closing is not enough if another thread has just forked.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        return True


def _polls(seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(0.01)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
