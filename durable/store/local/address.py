"""Where the server listens: a Unix socket in a private directory."""

import hashlib
import os
import shutil
import socket
import stat
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from durable.errors import ConfigurationError
from durable.store.local.account import Account

ROLE = "durable"
DATABASE = "postgres"
PORT = 5432  # Only a part of the socket's file name.

# A socket's path holds about 100 bytes, so it cannot be beside the data. TMPDIR may be long too,
# and differs between processes.
SOCKETS = Path("/tmp")


@dataclass(frozen=True, slots=True)
class Address:
    """The directory of a server's socket."""

    directory: Path

    @classmethod
    def for_data(cls, data: Path) -> "Address":
        """Return the address for a data directory. It is the same at every start."""
        # With the inode, the server of a deleted directory cannot get in its successor's way.
        name = hashlib.sha256(b"%d %s" % (data.stat().st_ino, bytes(data))).hexdigest()[:16]
        return cls(SOCKETS / f"durable-{os.geteuid()}" / name)

    @property
    def url(self) -> str:
        """The URL to connect to. It names every part, so that no PG* variable fills one in."""
        return f"postgresql://{ROLE}@/{DATABASE}?host={self.directory}&port={PORT}"

    @property
    def path(self) -> Path:
        """The socket itself."""
        return self.directory / f".s.PGSQL.{PORT}"

    def prepare(self, account: Account) -> None:
        """Make an empty directory that only the account can enter. No server may be using it."""
        parent = self.directory.parent
        with suppress(FileExistsError):
            parent.mkdir(mode=0o700)
        if not _is_directory_of(os.geteuid(), parent):
            raise ConfigurationError(
                f"The local database will not put its socket in {parent}, because that is a link, "
                "belongs to another user or can be written by one. Have it removed, and try again."
            )
        if account.is_borrowed:
            parent.chmod(0o711)
        self.remove()
        self.directory.mkdir(mode=0o700)
        account.take(self.directory)

    def remove(self) -> None:
        """Remove the directory, and the socket and lock file that a killed server left in it."""
        if _is_directory_of(os.geteuid(), self.directory.parent):
            shutil.rmtree(self.directory, ignore_errors=True)

    def is_served_by(self, uid: int) -> bool:
        """Whether the socket is there, in that user's directory. A cleaner may have removed it."""
        return _is_directory_of(uid, self.directory) and self.path.is_socket()

    def accepts_connections(self) -> bool:
        """Ask the server, as `pg_isready` does. Its pid file says "ready" during recovery too."""
        startup = b"\0\3\0\0user\0%s\0database\0%s\0\0" % (ROLE.encode(), DATABASE.encode())
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            try:
                connection.connect(str(self.path))
                connection.sendall(struct.pack("!i", len(startup) + 4) + startup)
                # Saying no more has the server hang up once it has answered.
                connection.shutdown(socket.SHUT_WR)
                with connection.makefile("rb") as stream:
                    reply = stream.read()
            except OSError:
                return False
        # 57P03 is cannot_connect_now. Any other refusal is for the real client to report.
        return bool(reply) and b"C57P03\0" not in reply


def _is_directory_of(uid: int, path: Path) -> bool:
    try:
        found = path.lstat()
    except (FileNotFoundError, PermissionError):
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == uid and not found.st_mode & 0o022
