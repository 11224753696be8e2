import pytest

from tests.business.conftest import every_instance_replays, invoices  # noqa: F401
from tests.support.travel import Books


@pytest.fixture
async def books(app, db, schema):
    return await Books(app, db, schema).create_table()
