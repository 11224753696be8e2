"""Fetching conda-forge's PostgreSQL, for a machine that has none."""

import logging
import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import platformdirs
from filelock import FileLock

from durable.errors import ConfigurationError, DatabaseUnavailable

MAJOR = 17

# A conda package has its final path written into it, so it cannot be built aside and renamed.
# This file, written last, tells a whole installation from an interrupted one.
_COMPLETE = ".complete"

logger = logging.getLogger("durable")


def cache_directory() -> Path:
    """Return the folder of downloads, which all of this user's data directories share."""
    # Root's home is closed to the account that runs the server, so root uses the machine's cache.
    if os.geteuid() == 0:
        return platformdirs.site_cache_path("durable")
    return platformdirs.user_cache_path("durable")


def cached() -> list[Path]:
    """Return the bin folder of each finished download, newest first."""
    marks = cache_directory().glob(f"postgresql-*/{_COMPLETE}")
    return sorted((mark.parent / "bin" for mark in marks), reverse=True)


def is_possible() -> bool:
    """Whether the `local` extra is installed."""
    return find_spec("rattler") is not None


def fetch() -> Path:
    """Download PostgreSQL unless that is done already, and return its bin folder."""
    if not is_possible():
        raise ConfigurationError(
            "The local database needs a PostgreSQL server, 14 or later, and none was found. Run "
            '`pip install "/path/to/the/clone[local]"` to have one downloaded, install one with '
            "your package manager, or set DURABLE_POSTGRES_BIN to the bin folder of one."
        )
    cache = cache_directory()
    prefix = cache / f"postgresql-{MAJOR}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "download.lock"):
        if not (prefix / _COMPLETE).exists():
            logger.warning("Downloading PostgreSQL %d from conda-forge to %s, once.", MAJOR, prefix)
            shutil.rmtree(prefix, ignore_errors=True)
            prefix.mkdir(exist_ok=True)
            try:
                _install(prefix)
            except Exception as error:  # rattler's errors share no base class
                raise DatabaseUnavailable(
                    f"PostgreSQL could not be downloaded from conda-forge: {error}\nCheck the "
                    "network and try again, or install PostgreSQL 14 or later."
                ) from error
            if os.geteuid() == 0:
                _let_all_read(prefix)
            os.sync()
            (prefix / _COMPLETE).touch()
    return prefix / "bin"


def _install(prefix: Path) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    async def install(scratch: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {MAJOR}.*"],
            gateway=rattler.Gateway(cache_dir=scratch / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=scratch / "packages", show_progress=False)

    # A thread of its own, because the caller's may be running an event loop already.
    with tempfile.TemporaryDirectory(dir=prefix) as scratch, ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, install(Path(scratch))).result()


def _let_all_read(prefix: Path) -> None:
    """Undo a strict umask, which would keep the server's account from running the programs."""
    for path in [prefix.parent, prefix, *prefix.rglob("*")]:
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
