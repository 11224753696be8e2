"""Finding PostgreSQL's server programs on this machine."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from durable.errors import ConfigurationError
from durable.store.local import download
from durable.store.local.account import Account

OLDEST_MAJOR = 14

# Where packages put a server without adding it to PATH.
LAYOUTS = (
    "usr/lib/postgresql/*/bin",  # Debian, Ubuntu
    "usr/pgsql-*/bin",  # the PostgreSQL project's RPMs
    "usr/lib/postgresql*/bin",  # SUSE
    "usr/libexec/postgresql*",  # Alpine
    "usr/local/pgsql/bin",  # built from source
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


@dataclass(frozen=True, slots=True)
class Binaries:
    """A folder that holds `postgres`, `initdb` and `pg_ctl`, and their major version."""

    folder: Path
    major: int

    def suits(self, major: int | None) -> bool:
        """Whether these can serve data of that major version, or new data if it is None."""
        return self.major >= OLDEST_MAJOR if major is None else self.major == major


def find_binaries(account: Account, major: int | None) -> Binaries:
    """Return programs that the account can run, for data of that major version or for new data."""
    if named := os.environ.get("DURABLE_POSTGRES_BIN"):
        return _named(Path(named).expanduser().absolute(), account, major)
    for folder in _candidates():
        if (found := _inspect(folder, account)) and found.suits(major):
            return found
    if major is None or (major == download.MAJOR and download.is_possible()):
        folder = download.fetch()
        if found := _inspect(folder, account):
            return found
        raise ConfigurationError(
            f"The PostgreSQL that was downloaded to {folder.parent} does not run here. Delete that "
            f"folder to download it again, or install PostgreSQL {OLDEST_MAJOR} or later."
        )
    raise ConfigurationError(
        f"The local database was made by PostgreSQL {major}, which is no longer installed. Install "
        f"PostgreSQL {major}, set DURABLE_POSTGRES_BIN to its bin folder, or set DURABLE_DATA_DIR "
        "to a new folder to begin with an empty database."
    )


def _named(folder: Path, account: Account, major: int | None) -> Binaries:
    found = _inspect(folder, account)
    if found is None:
        raise ConfigurationError(
            f"DURABLE_POSTGRES_BIN is {folder}, which has no postgres, initdb and pg_ctl that user "
            f"{account.uid} can run. Set it to the bin folder of a PostgreSQL server, or unset it."
        )
    if not found.suits(major):
        need = f"was made by PostgreSQL {major}" if major else f"needs {OLDEST_MAJOR} or later"
        raise ConfigurationError(
            f"DURABLE_POSTGRES_BIN is {folder}, which holds PostgreSQL {found.major}, but the "
            f"local database {need}. Set it to the bin folder of that version, or unset it."
        )
    return found


def _candidates() -> Iterator[Path]:
    yield from (Path(entry).absolute() for entry in os.get_exec_path() if entry)
    if conda := os.environ.get("CONDA_PREFIX"):
        yield Path(conda, "bin")
    packaged = [folder for layout in LAYOUTS for folder in Path("/").glob(layout)]
    yield from sorted(packaged, key=_numbers_in, reverse=True)
    yield from download.cached()


def _numbers_in(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(folder))]


def _inspect(folder: Path, account: Account) -> Binaries | None:
    try:
        # PATH may hold only a link to `postgres`. Its siblings are beside the real file.
        folder = (folder / "postgres").resolve(strict=True).parent
        if not all((folder / name).is_file() for name in ("initdb", "pg_ctl")):
            return None
        # Run as the account, because it may be unable to reach what root can, such as root's conda.
        answer = account.run([folder / "postgres", "--version"]).stdout
    except OSError:
        return None
    version = re.search(r"\(PostgreSQL\) (\d+)", answer)
    return Binaries(folder, int(version[1])) if version else None
