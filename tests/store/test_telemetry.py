import pytest

from durable.store import telemetry
from durable.store.database import FIXED_PLANS, Database
from durable.store.location import locate
from durable.store.telemetry import Offer
from tests.support.graphs import chain, node

FILL = """
INSERT INTO queue (instance_id, priority, owner, step_type, ready_at)
SELECT gen_random_uuid(), 0, '', CASE WHEN n % 4 = 0 THEN 'shop.pack' ELSE '' END,
       CASE WHEN n <= $1 THEN now() END
FROM generate_series(1, 20000) n
"""
ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
WHERE relnamespace = $1::text::regnamespace
"""


@pytest.fixture
async def store(url, schema, client):
    store = Database(locate(url, schema), size=1, settings=FIXED_PLANS)
    yield store
    await store.close()


@pytest.mark.parametrize(("ready", "error"), [(400, 0), (20_000, 0.5)])
async def test_a_short_queue_is_counted_and_a_long_one_is_sampled(
    schema, db, store, monkeypatch, ready, error
):
    monkeypatch.setattr(telemetry, "COUNTED", 500)
    monkeypatch.setattr(telemetry, "SAMPLED_PAGES", 50)
    assert await telemetry.queue_sizes(store) == []
    await db.execute(FILL, ready)

    async with store.transaction() as conn:
        before = await conn.fetchval(ROWS_READ, schema)
        sizes = await telemetry.queue_sizes(store, conn)
        assert await conn.fetchval(ROWS_READ, schema) - before < 4_000
    depths = {step_type: depth for step_type, depth, _ in sizes}
    assert depths == pytest.approx({"": ready * 3 / 4, "shop.pack": ready / 4}, rel=error)


async def test_only_the_first_offer_of_a_trace_is_taken(client, store):
    await client.publish("flow", chain(node("a", "set")))
    id = (await client.start("flow")).id
    for trace in ("first", "second"):
        assert await telemetry.give_traces(store, [Offer(id, None, trace)]) == ["first"]
