"""The engine's statements are planned once. A plan made on empty tables must hold on full ones."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest

from durable.machine.records import Ending, Listener, Status
from durable.store import admissions, claims, commits, events, fans, leases, queue, quotas, waits
from durable.store.commits import Commit, Move
from durable.store.database import FIXED_PLANS, Database
from durable.store.location import locate
from tests.support.databases import pinned

BACKLOG = 5_000
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
WORKER = str(uuid4())

# Half the backlog is ready for a step type that nobody serves, and half sleeps on waits.
FILL = f"""
INSERT INTO instances (
    id, version_id, created_at, priority, semantics, owner, definition, input, trigger)
SELECT gen_random_uuid(), n, now(), 0, 1, '', 'd', '1', '{{}}' FROM generate_series(1, {BACKLOG}) n;
INSERT INTO queue (instance_id, priority, owner, step_type, ready_at)
SELECT id, 0, '', CASE WHEN version_id % 4 = 0 THEN 'no.one' ELSE '' END,
       CASE WHEN version_id % 2 = 0 THEN now() END FROM instances;
INSERT INTO history SELECT id, 1, '[]' FROM instances;
INSERT INTO checkpoints SELECT id, 'run', 's', '1' FROM instances;
INSERT INTO waits
SELECT id, now() + interval '1 day', 'timer', false, '', NULL, NULL FROM instances;
INSERT INTO waits SELECT id, NULL, 'event', false, '', 'paid', 'c:' || version_id FROM instances;
INSERT INTO events (sent_at, owner, name, address, payload)
SELECT now(), '', 'paid', 'c:' || version_id, '1' FROM instances;
INSERT INTO consumptions SELECT gen_random_uuid(), id FROM events;
INSERT INTO deliveries SELECT id FROM events WHERE id > 100;
INSERT INTO waits SELECT id, now(), 'timer', false, '', NULL, NULL FROM instances OFFSET 100;
INSERT INTO fans (instance_id, scope, progress)
SELECT id, 's', '{{"size": 9, "width": 1, "join": "all", "collects": true}}' FROM instances;
INSERT INTO fan_items (
    instance_id, fan_id, position, version_id, child_owner, definition, input, trigger)
SELECT instance_id, id, n, 1, '', 'd', '1', '1' FROM fans, generate_series(0, 1) n;
INSERT INTO fan_words (instance_id, fan_id, word) SELECT instance_id, id, 'open' FROM fans;
INSERT INTO admissions (instance_id, due_at) SELECT id, now() FROM instances;
INSERT INTO slots (instance_id, key, slot) SELECT id, 'k', 'k 1 queue' FROM instances;
INSERT INTO grants SELECT 'k', now(), n, n FROM generate_series(1, {BACKLOG}) n;
"""
ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
WHERE relnamespace = $1::text::regnamespace
"""


async def flow_control(store, ids):
    told = await fans.told(store, None, 2)
    await admissions.next_in(store)
    await quotas.wanted(store, ["no.one"])
    async with store.connection() as conn:
        taken = await fans.take(store, told, conn)
        await fans.take_words(store, taken, conn)
        await fans.start_items(store, [(fan, 0) for fan in taken], None, conn)
        await fans.live_children(store, 1, conn)
        await fans.undoable_children(store, 1, 9, None, 1, conn)
        await fans.save(store, taken, [], conn)
        await admissions.take(store, 2, conn)
        await admissions.leave(store, ids, conn)
        await admissions.first_in_line(store, {"k": 2}, conn)
        await admissions.admit(store, ids, conn)
        await queue.request_cancel(store, ids, queue.Cancellation(None), conn)
        await queue.reopen(store, ids, conn)
        await quotas.running(store, "no.one", conn)
        await quotas.grant(store, "k", 60, await quotas.window(store, "k", 60, conn), 1, conn)


async def every_statement(store):
    claimed = await claims.claim(store, WORKER, [""], 3, "")
    ids = [claim.id for claim in claimed] or [str(uuid4()) for _ in range(3)]
    epochs = [claim.epoch for claim in claimed] or [0, 0, 0]
    batch = [Commit(id, epoch, 1, 1, None, "n") for id, epoch in zip(ids, epochs, strict=True)]
    batch[0].move, batch[0].waits = Move.SLEEP, []
    batch[1].move, batch[1].ending = Move.END, Ending(Status.COMPLETED, "n")
    _, counters = await commits.commit(store, batch)
    listeners = [Listener("k", "paid", LONG_AGO, **to) for to in ({"correlation": "4000"}, {})]
    looks = [events.Look(ids[:1], "", on, LONG_AGO, (LONG_AGO, 0), 1) for on in listeners]
    _, found = await events.look(store, looks)
    await queue.holds(store, ids)
    await queue.held_by(store, WORKER)
    await leases.reap(store, 0)
    fired, delivered = await waits.fire_due(store, 3), await events.deliver(store, 3)
    await flow_control(store, ids)
    return len(claimed), None not in counters, all(found), fired.woken, delivered.woken


@pytest.mark.parametrize("statistics", ["SELECT", "VACUUM ANALYZE {}"], ids=["none", "of nothing"])
async def test_no_hot_statement_reads_the_backlog(url, schema, db, statistics):
    tables = await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = $1", schema)
    for (table,) in tables:
        await db.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        await db.execute(statistics.format(table))
    store = Database(locate(url, schema), size=1, settings=FIXED_PLANS)
    await leases.renew(store, leases.Registration(WORKER, "test", 600, [""]))
    await every_statement(store)
    await db.execute(FILL)

    async with store.transaction() as conn:
        with pinned(store, conn):
            before = await conn.fetchval(ROWS_READ, schema)
            assert await every_statement(store) == (3, True, True, 3, 3)
            assert await conn.fetchval(ROWS_READ, schema) - before < 400
    await store.close()
