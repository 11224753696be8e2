"""Fixtures for tests whose worker processes serve the trial app."""

import pytest

from tests.support import trial_app
from tests.support.graphs import chain


@pytest.fixture
def app():
    return trial_app.app


@pytest.fixture
def trial(processes):
    return processes.trial


@pytest.fixture
def begin(client):
    """Publishes these nodes as a chain, under the first one's id, and starts an instance."""

    async def begin(*nodes):
        await client.publish(nodes[0]["id"], chain(*nodes))
        return await client.start(nodes[0]["id"])

    return begin


@pytest.fixture
async def ledger(db):
    """Reads which attempts' `once` writes have committed. Only the engine keeps them single."""
    await db.execute("CREATE TABLE ledger (instance text, attempt integer)")

    async def attempts():
        return [row[0] for row in await db.fetch("SELECT attempt FROM ledger")]

    return attempts
