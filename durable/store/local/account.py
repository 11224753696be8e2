"""The account that PostgreSQL runs as: our own, unless we are root, which it refuses."""

import os
import pwd
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from durable.errors import ConfigurationError

# All else is withheld: PG* variables would redirect the server, and root's may hold secrets.
_INHERITED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


@dataclass(frozen=True, slots=True)
class Account:
    """A user and group to run PostgreSQL's programs as."""

    uid: int
    gid: int

    @classmethod
    def for_data(cls, data: Path) -> "Account":
        """Choose the account for a data directory, which need not exist yet."""
        if os.geteuid() != 0:
            return cls(os.geteuid(), os.getegid())
        with suppress(FileNotFoundError):
            if (found := data.stat()).st_uid != 0:
                return cls(found.st_uid, found.st_gid)
        for name in ("postgres", "nobody"):
            with suppress(KeyError):
                entry = pwd.getpwnam(name)
                return cls(entry.pw_uid, entry.pw_gid)
        raise ConfigurationError(
            'PostgreSQL does not run as root, and there is no "postgres" or "nobody" account to '
            "run it as. Create one, or run this as an ordinary user."
        )

    @property
    def is_borrowed(self) -> bool:
        """Whether this is another account than the one that this process runs as."""
        return self.uid != os.geteuid()

    def take(self, directory: Path) -> None:
        """Make this account the owner of a directory and all that is in it."""
        if self.is_borrowed and directory.stat().st_uid != self.uid:
            # The top goes last: its owner is what says that the work is done.
            for path in [*directory.rglob("*"), directory]:
                os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def run(
        self,
        command: Sequence[str | Path],
        *,
        data: tuple[Path, int] | None = None,
        output: int = subprocess.PIPE,
    ) -> subprocess.CompletedProcess[str]:
        """Run a program as this account, apart from our terminal, pipes and environment.

        `data` is the data directory and an open descriptor of it, which the program inherits.
        """
        environment = {
            name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ
        }
        environment |= {"LC_ALL": "C", "TZ": "UTC"}
        if data:
            environment["PGDATA"] = self._way_to(*data)
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            errors="replace",
            env=environment,
            cwd="/",
            pass_fds=[data[1]] if data else [],
            start_new_session=True,
            umask=0o077,
            user=self.uid if self.is_borrowed else None,
            group=self.gid if self.is_borrowed else None,
            extra_groups=[] if self.is_borrowed else None,
            check=False,
        )

    def _way_to(self, directory: Path, descriptor: int) -> str:
        # A borrowed account may be unable to pass through the directory's parents, such as /root,
        # and PostgreSQL makes a relative path absolute. Linux follows /proc/self/fd/N straight to
        # the open directory, without visiting its parents. /proc/self/cwd would not do: the
        # programs change directory while they look for their own executable.
        if self.is_borrowed and sys.platform == "linux":
            return f"/proc/self/fd/{descriptor}"
        return str(directory)
