"""What a sweep reads must follow what it deletes, and not what is kept."""

from datetime import timedelta
from functools import partial

import pytest

from durable.runtime.expiring import expire_events
from durable.runtime.operations.pruning import Pruner
from durable.runtime.sweeps import sweep
from durable.store import expiry
from durable.store.database import FIXED_PLANS, Database
from durable.store.location import locate
from durable.store.trees import Cutoffs, children
from tests.store.test_plans import ROWS_READ
from tests.support.databases import pinned

KEPT = 5_000
AT_ONCE = timedelta()

# Their ids and times are $1 milliseconds after 1970, and so on.
ENDED = """
INSERT INTO instances (
    id, version_id, created_at, ended_at, status, failure_code, priority, semantics, owner,
    definition, input, trigger)
SELECT rpad(lpad(to_hex(n), 12, '0'), 32, '0')::uuid, 1, 'epoch', 'epoch', $3,
       CASE $3 WHEN 'failed' THEN 'broken' END, 0, 1, '', 'd', '1', '{}'
FROM generate_series($1::integer, $1 + $2 - 1) n
"""
SENT = """
INSERT INTO events (sent_at, owner, name, payload)
SELECT 'epoch', '', 'paid', '1' FROM generate_series(1, $1)
"""


@pytest.fixture
async def store(url, schema, db):
    store = Database(locate(url, schema), size=1, settings=FIXED_PLANS)
    yield store
    await store.close()


@pytest.fixture
def rows_read(store, schema):
    async def rows_read(work):
        async with store.transaction() as conn:
            with pinned(store, conn):
                before = await conn.fetchval(ROWS_READ, schema)
                await work()
                return await conn.fetchval(ROWS_READ, schema) - before

    return rows_read


@pytest.fixture
def sweep_instances(store):
    ages = {"completed": timedelta(days=1)}
    return partial(
        sweep, store, "s", AT_ONCE, lambda now, at: Pruner(store, ages, now).stretches(at)
    )


async def test_kept_instances_are_not_read_again(db, sweep_instances, rows_read, count):
    await sweep_instances()  # Its plans are now those for empty tables.
    await db.execute(ENDED, 1, KEPT, "failed")
    await sweep_instances()
    await db.execute(ENDED, KEPT + 1, 10, "completed")
    assert await rows_read(sweep_instances) < 200
    assert await count("instances") == KEPT


@pytest.mark.parametrize("earned_by", ["time", "new rows"])
async def test_what_was_kept_goes_in_a_later_lap(db, sweep_instances, skip_time, count, earned_by):
    await db.execute(ENDED, 1, KEPT, "failed")
    await sweep_instances()
    await db.execute("UPDATE instances SET status = 'completed' WHERE ctid = '(0,1)'")
    await sweep_instances()
    assert await count("instances WHERE status = 'completed'") == 1
    if earned_by == "time":
        await skip_time(timedelta(minutes=1))
    else:
        await db.execute(ENDED, KEPT + 1, KEPT, "failed")
        await sweep_instances()
    await sweep_instances()
    assert await count("instances WHERE status = 'completed'") == 0


async def test_a_large_tree_is_read_apart_from_the_instances_after_it(db, store, rows_read):
    await db.execute(ENDED, 1, 2 * KEPT, "completed")
    ids = [id for (id,) in await db.fetch("SELECT id::text FROM instances ORDER BY id")]
    await db.execute("UPDATE instances SET parent_id = $1 WHERE id = ANY($2)", ids[0], ids[1:KEPT])
    await db.execute("ANALYZE instances")
    last_page = partial(children, store, Cutoffs(None, None, None), ids[:1], ids[KEPT - 3], 500)
    assert [child.id for child in await last_page()] == ids[KEPT - 2 : KEPT]
    assert await rows_read(last_page) < 20


async def test_kept_events_are_not_read_again(app, db, store, rows_read, count):
    sweep_events = partial(sweep, store, "s", AT_ONCE, partial(expire_events, store, app))
    await db.execute(SENT, KEPT)
    await db.execute("INSERT INTO deliveries SELECT id FROM events")
    await sweep_events()
    await db.execute(SENT, 10)
    assert await rows_read(sweep_events) < 200
    assert await count("events") == KEPT


async def test_finding_who_may_hear_does_not_read_every_failure(db, store, rows_read):
    await expiry.audience(store)
    await db.execute(ENDED, 1, KEPT, "failed")
    assert len(await expiry.audience(store)) == 1
    assert await rows_read(partial(expiry.audience, store)) < 10


async def test_of_several_workers_one_sweeps_in_each_period(store):
    swept = []

    async def stretches(now, after):
        swept.append(now)
        return
        yield

    for _ in range(3):
        assert await sweep(store, "s", timedelta(hours=1), stretches) == 3_600
    assert len(swept) == 1
