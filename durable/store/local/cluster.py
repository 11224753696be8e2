"""The data directory: creating it, and reading which version made it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from durable.errors import ConfigurationError, DatabaseUnavailable
from durable.store.local.account import Account
from durable.store.local.address import ROLE
from durable.store.local.binaries import Binaries


def major_version(data: Path) -> int | None:
    """Return the major version of PostgreSQL that made the data, or None if there is none yet."""
    if not data.exists():
        return None
    try:
        return int((data / "PG_VERSION").read_text())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise ConfigurationError(
            f"{data} is not a local database: it has no valid PG_VERSION file. Move it away, or "
            "set DURABLE_DATA_DIR to another folder."
        ) from None


def create(data: Path, binaries: Binaries, account: Account) -> None:
    """Create the data directory, whole or not at all. The caller holds the lock."""
    prefix = f".{data.name}-draft-"
    for abandoned in data.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # The name is new each time, because an initdb whose starter was killed may still be writing.
    draft = Path(tempfile.mkdtemp(prefix=prefix, dir=data.parent))
    try:
        account.take(draft)
        # The socket's directory decides who can connect, so there is no password. The C locale
        # exists everywhere, and no upgrade of the system changes its order under an index.
        options = [f"--username={ROLE}", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        with opened(draft) as descriptor:
            initdb = account.run([binaries.folder / "initdb", *options], data=(draft, descriptor))
        if initdb.returncode != 0:
            raise DatabaseUnavailable(
                f"The local database could not be created in {data.parent}. Mend what initdb "
                f"reports, or set DURABLE_DATA_DIR to another folder.\n{initdb.stdout.strip()}"
            )
        draft.rename(data)
        with opened(data.parent) as descriptor:
            os.fsync(descriptor)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def opened(directory: Path) -> Iterator[int]:
    """Hold a descriptor of a directory."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
