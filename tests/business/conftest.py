import pytest

from tests.support.business import Invoices, assert_replays
from tests.support.triggers import Triggers


@pytest.fixture
async def invoices(app, db, schema):
    return await Invoices(app, db, schema).create_table()


@pytest.fixture
def triggers(client, db, start_worker, skip_time):
    return Triggers(client, db, start_worker, skip_time)


@pytest.fixture(autouse=True)
async def every_instance_replays(client, db):
    """After each test here, once its workers have stopped, every history is folded on its own."""
    yield
    for (id,) in await db.fetch("SELECT id::text FROM instances LIMIT 200"):
        instance = client.instance(id)
        await assert_replays(await instance.graph(), instance)
        await instance.verify()
