import pytest

from durable.store import hints
from durable.store.hints import Rider
from tests.support.waiting import until

WRITE = f"INSERT INTO durable.grants VALUES ('k', now(), $1, 1) RETURNING first, {hints.CARRIED}"


@pytest.mark.parametrize(
    ("text", "arrives"), [("work", True), ("x" * 8_000, False)], ids=["sent", "refused"]
)
async def test_a_statement_lands_once_whether_or_not_its_rider_can_go(
    client, db, schema, text, arrives
):
    heard, rider = [], Rider(schema, text)
    await db.add_listener(schema, lambda *notification: heard.append(notification[-1]))
    await hints.fetch_carrying(client._session.db, rider, WRITE, 7, conn=None)
    assert rider.arrived is arrives
    assert await db.fetchval("SELECT array_agg(first) FROM grants") == [7]
    await db.execute("SELECT pg_notify($1, 'last')", schema)
    await until(lambda: "last" in heard)
    assert heard == [text] * arrives + ["last"]
