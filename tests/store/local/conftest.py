import asyncio
import shutil
import tempfile
import time
from pathlib import Path

import asyncpg
import pytest

from durable.store.local import LocalDatabase


@pytest.fixture
def open_folder():
    """A folder with a short path, which every account can pass through."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def fresh(tmp_path):
    """A database that was never started."""
    database = LocalDatabase(tmp_path / "fresh")
    yield database
    database.stop(immediate=True)
    shutil.rmtree(database.directory, ignore_errors=True)


@pytest.fixture(scope="session")
def created(tmp_path_factory):
    """One database for most tests to share, since creating it is the slow part.

    Its path has a space, an accent and quotes, is too long for a socket, and is in a closed folder.
    """
    closed = tmp_path_factory.mktemp("closed")
    closed.chmod(0o700)
    database = LocalDatabase(closed / 'Zoë\'s "$data", here' / ("long" * 30))
    database.start()
    yield database
    database.stop(immediate=True)
    shutil.rmtree(closed)


@pytest.fixture
def running(created):
    created.start()
    return created


@pytest.fixture
def stopped(created):
    created.stop()
    return created


@pytest.fixture
def sql():
    """Run statements on a new connection, and return the value of the last."""

    async def run(url, statements):
        connection = await asyncpg.connect(url)
        try:
            return [await connection.fetchval(statement) for statement in statements][-1]
        finally:
            await connection.close()

    return lambda url, *statements: asyncio.run(run(url, statements))


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.005)
        return value

    return wait
