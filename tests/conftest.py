"""A real PostgreSQL for the whole run, and a schema of its own for each test.

A test that asks for `env` runs on the test kit, and so do its `client`, `db` and `launch`. Prefer
that, unless running workers are the point.
"""

import asyncio
import os
from contextlib import AsyncExitStack, suppress
from uuid import uuid4

import asyncpg
import pytest

from durable import App, Client, ConfigurationError
from durable.store import clock, scratch
from durable.store.database import Database
from durable.store.hints import Hint
from durable.store.local import LocalDatabase
from durable.store.location import locate
from durable_worker import Worker
from tests.support.processes import WorkerProcesses


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log a lone surrogate on purpose, which pytest-xdist cannot pass on."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def url(durable_url):
    return durable_url


@pytest.fixture(scope="module")
def own_database(tmp_path_factory):
    """A server that no other module uses, for tests that would disturb them. Start it first."""
    database = LocalDatabase(tmp_path_factory.mktemp("postgres"))
    yield database
    database.stop(immediate=True)


@pytest.fixture
def kit(request):
    return request.getfixturevalue("durable_env") if "durable_env" in request.fixturenames else None


@pytest.fixture
def schema(kit, durable_url):
    name = kit.schema if kit else f"test_{uuid4().hex[:12]}"
    yield name
    if not kit and "DURABLE_TEST_DATABASE_URL" in os.environ:  # A throwaway server goes whole.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(drop_schema(durable_url, name))


async def drop_schema(url, name):
    db = Database(locate(url, name), size=1)
    try:
        with suppress(ConfigurationError):  # A test that failed may have left a transaction open.
            await scratch.drop(db)
    finally:
        await db.close()


@pytest.fixture
def app():
    return App()


@pytest.fixture
def durable_app(app):
    return app


@pytest.fixture
def env(durable_env):
    if "DURABLE_TEST_DIRECT_URL" in os.environ:
        pytest.skip("The test kit sets a search path, which a pooler refuses.")
    return durable_env


@pytest.fixture
async def client(url, schema, app, kit):
    if kit:
        yield kit.client
        return
    async with Client(url, app=app, schema=schema) as client:
        await client.migrate()
        yield client


@pytest.fixture
async def db(url, schema, client):
    """A plain connection, on which the engine's tables need no prefix."""
    direct = os.environ.get("DURABLE_TEST_DIRECT_URL", url)  # Round a pooler that `url` names.
    conn = await asyncpg.connect(direct, server_settings={"search_path": schema})
    yield conn
    await conn.close()


@pytest.fixture
async def start_worker(url, schema, app, client):
    """Starts workers in this process. Register the step types first."""
    async with AsyncExitStack() as stack:

        async def start(app=app, **options):
            options.setdefault("grace", 0)
            return await stack.enter_async_context(Worker(app, url, schema=schema, **options))

        yield start


@pytest.fixture
def processes(url, schema, tmp_path):
    """Starts real `durable-worker` processes."""
    with WorkerProcesses(url, schema, tmp_path) as processes:
        yield processes


@pytest.fixture
def skip_time(client):
    """Moves the database's clock by a timedelta, in one leap, under running workers."""
    session, installed = client._session, False

    async def skip(duration):
        nonlocal installed
        if not installed:
            installed = True
            await clock.install(session.db)
        await clock.skip(session.db, duration)
        for hint in Hint:
            session.hint(hint)

    return skip


@pytest.fixture
def launch(client, start_worker, kit):
    """Publishes a graph as "flow" and starts it. Off the kit, the first call starts a worker."""
    workers = []

    async def launch(graph, input=None, **options):
        await client.publish("flow", graph)
        if not (workers or kit):
            workers.append(await start_worker(**options))
        return await client.start("flow", input)

    return launch
