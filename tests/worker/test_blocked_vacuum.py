"""What a worker does while an old transaction keeps dead rows in the queue's tables."""

from uuid import uuid4

import asyncpg
import pytest

from durable.runtime.bloat import BLOCKED_AFTER, Bloat
from durable.store import claims, events, leases, waits
from durable.store.database import FIXED_PLANS, Database
from durable.store.location import locate
from tests.support.databases import pinned
from tests.support.graphs import chain, node

DEAD = 3_000
CHURN = f"""
INSERT INTO queue (instance_id, priority, owner, ready_at)
SELECT gen_random_uuid(), 0, '', now() FROM generate_series(1, {DEAD});
INSERT INTO waits SELECT instance_id, now(), 'timer', false, '' FROM queue;
INSERT INTO events (sent_at, owner, name, payload) SELECT now(), '', 'old', '1' FROM queue;
INSERT INTO deliveries SELECT id FROM events;
DELETE FROM queue; DELETE FROM waits; DELETE FROM deliveries;
"""
PASS_TRANSACTIONS = f"""
DO $$ BEGIN
    FOR n IN 0..{BLOCKED_AFTER} LOOP PERFORM pg_current_xact_id(); ROLLBACK; END LOOP;
END $$
"""
ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
WHERE relnamespace = $1::text::regnamespace
"""


@pytest.fixture(scope="module")
def url(own_database):
    """Blocking vacuum is felt by every worker on the server."""
    return own_database.start()


@pytest.fixture
async def blocker(url, db):
    idle = await asyncpg.connect(url)
    await idle.execute("BEGIN; SELECT pg_current_xact_id()")
    await db.execute(CHURN)
    await db.execute(PASS_TRANSACTIONS)
    yield idle
    await idle.close()


async def test_scans_start_past_the_dead_rows_until_vacuum_is_free(url, schema, blocker):
    store, worker = Database(locate(url, schema), size=1, settings=FIXED_PLANS), str(uuid4())
    await leases.renew(store, leases.Registration(worker, "test", 600, [""]))
    bloat = Bloat(store, [""])

    async def rows_read():
        async with store.transaction() as conn:
            with pinned(store, conn):
                before = await conn.fetchval(ROWS_READ, schema)
                await claims.claim(store, worker, [""], 10, "", since=bloat.fronts.ready_at)
                await waits.fire_due(store, 10, bloat.fronts.due_at)
                await events.deliver(store, 10, bloat.fronts.event_id)
                return await conn.fetchval(ROWS_READ, schema) - before

    await bloat.survey()
    assert await rows_read() >= 3 * DEAD
    assert bloat.pause_after(0.1) == 0
    await bloat.survey()
    await bloat.survey()
    assert await rows_read() < 20
    assert bloat.pause_after(0.1) > 0

    await blocker.execute("ROLLBACK")
    await bloat.survey()
    assert (bloat.fronts.event_id, bloat.pause_after(0.1)) == (0, 0)
    await store.close()


async def test_what_commits_behind_the_fronts_is_still_found(
    url, client, db, start_worker, blocker
):
    reply = node("reply", "wait", {"event": "reply", "correlation": 1})
    await client.publish("flow", chain(reply, node("rest", "delay", {"until": "2000-01-01"})))
    waiting = await client.start("flow")
    slow = await asyncpg.connect(url)
    async with slow.transaction():
        late = await client.start("flow", conn=slow)
        await client.emit("reply", correlation=1, conn=slow)
        await client.emit("other")
        bloat = (await start_worker())._engine.bloat
        for _ in range(3):
            await bloat.survey()
        assert bloat.fronts.event_id > DEAD + 1
    await slow.close()

    assert await late.result(60) == await waiting.result(60)
