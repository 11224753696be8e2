import pytest

from durable import Fail
from tests.business.conftest import invoices  # noqa: F401


@pytest.fixture
def broken(app):
    """Registers "t.do", which fails while its config's `name` is in this set."""
    names = {"bad"}

    @app.step("t.do")
    async def do(ctx, config: dict):
        if config.get("name") in names:
            raise Fail("broken", "It broke.")

    return names


@pytest.fixture
def count(db):
    return lambda table: db.fetchval(f"SELECT count(*) FROM {table}")
