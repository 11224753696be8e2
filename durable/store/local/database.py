"""Starting, stopping and inspecting the local database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from durable.errors import ConfigurationError
from durable.store.local import cluster
from durable.store.local.account import Account
from durable.store.local.binaries import find_binaries
from durable.store.local.server import Server


@dataclass(frozen=True, slots=True)
class LocalStatus:
    """What `LocalDatabase.status` found.

    `url` is None unless it is running. `version` is the major version of PostgreSQL that made the
    data, and None before the first start.
    """

    running: bool
    url: str | None
    directory: Path
    version: int | None


class LocalDatabase:
    """A private PostgreSQL, kept in one folder and shared by every process that names it.

    The folder is `directory`, else `DURABLE_DATA_DIR`, else one in the user's data directory.
    Every method blocks, and is safe to call from several threads and processes at once.
    Without `fsync`, a crash of the machine can destroy it: that is for one that is thrown away.
    """

    def __init__(self, directory: Path | None = None, *, fsync: bool = True) -> None:
        named = directory or os.environ.get("DURABLE_DATA_DIR")
        self.directory = Path(named or platformdirs.user_data_dir("durable")).expanduser().resolve()
        self._data = self.directory / "postgres"
        self._server = Server(self._data, log=self.directory / "postgres.log", fsync=fsync)

    def start(self) -> str:
        """Create and start the database if need be, and return its URL once it can be used.

        The server outlives this process, and the URL's role is a superuser. Raises
        `ConfigurationError` if the folder or PostgreSQL's programs are unusable, and
        `DatabaseUnavailable` if the server does not come up.
        """
        with self._explaining_failures():
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock():
                major = cluster.major_version(self._data)
                if address := self._server.await_ready():
                    return address.url
                account = Account.for_data(self._data)
                binaries = find_binaries(account, major)
                if major is None:
                    cluster.create(self._data, binaries, account)
                return self._server.launch(binaries, account).url

    def stop(self, *, immediate: bool = False) -> bool:
        """Stop the server and wait until it has gone. Return False if it was not running.

        Open connections are closed. `immediate` skips the last checkpoint, so that the next start
        recovers as from a crash. Nothing that was committed is lost either way.
        """
        with self._explaining_failures():
            if not self.directory.exists():
                return False
            with self._lock():
                if cluster.major_version(self._data) is None:
                    return False
                return self._server.shut_down(immediate=immediate)

    def status(self) -> LocalStatus:
        """Report on the database, without starting or creating anything."""
        with self._explaining_failures():
            version = cluster.major_version(self._data)
            postmaster = self._server.postmaster()
        url = postmaster.address.url if postmaster else None
        return LocalStatus(postmaster is not None, url, self.directory, version)

    def _lock(self) -> FileLock:
        return FileLock(self.directory / "postgres.lock")

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConfigurationError(
                f"The local database in {self.directory} cannot be used: {error}. Mend that, or "
                "set DURABLE_DATA_DIR to a folder of your own on a local disk."
            ) from error
