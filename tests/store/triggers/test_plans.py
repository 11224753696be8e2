"""A pass of a trigger service reads its own batch, however much is waiting."""

from datetime import timedelta

from durable.store import events, starts
from durable.store.database import FIXED_PLANS, Database
from durable.store.location import locate
from durable.store.starts import Start, Terms
from durable.store.triggers import due, overlap, pending, schedules
from tests.store.test_plans import ROWS_READ
from tests.support.databases import pinned

FILL = """
INSERT INTO definitions (owner, key, status, version_id)
SELECT n::text, 'flow', 'active', n FROM generate_series(1, 3000) n;
INSERT INTO event_triggers (definition_id, owner, event) SELECT id, owner, 'sent' FROM definitions;
INSERT INTO schedules (
    definition_id, version_id, next_slot, due_at, owner, lane, timetable, timezone)
SELECT id, id, now(), now(), owner, '', '', '' FROM definitions;
INSERT INTO schedule_lines SELECT id, NULL, '', '{}' FROM definitions;
INSERT INTO events (sent_at, owner, name, payload)
SELECT now(), owner, 'sent', '1' FROM definitions;
INSERT INTO pending_starts (event_id, happened_at, due_at, lane)
SELECT id, now(), now(), lane FROM events, unnest(ARRAY['', 'unserved']) lane;
INSERT INTO pending_starts (event_id, definition_id, happened_at, due_at, quiet_at)
SELECT id, 1, now(), now() + '1 day', now() + '1 day' FROM events;
"""


async def every_statement(store):
    hold = timedelta(seconds=10)
    sent = await events.emit(store, [events.Outgoing("sent", "1", owner="7")], None, None)
    await due.seconds_to_start(store, [""])
    await due.seconds_to_slot(store, [""])
    taken = await pending.take(store, [""], 3, 1_000, hold)
    routes = await pending.routes(store, {("sent", "7")})
    async with store.connection() as conn:
        await events.give_owners(store, conn, {1: "7"})
        start = Start(starts.new_instance_id(), "1", None, None)
        await starts.insert(store, Terms("2", "", "flow"), 2, [start], conn)
        await pending.fence(store, conn, [row.id for row in taken])
    positions = await schedules.take(store, [""], 3, hold)
    for position in positions:
        position.chosen, position.in_line = [(position.now, "")], True
    await schedules.save(store, positions)
    await overlap.busy(store, 7, [""])
    await overlap.tidy(store, [7])
    released = await overlap.release(store, 10)
    return sent.triggering, len(taken), len(routes["sent", "7"]), len(positions), released > 0


async def test_no_statement_reads_the_backlog(url, schema, db):
    for (table,) in await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = $1", schema):
        await db.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        await db.execute(f"VACUUM ANALYZE {table}")
    store = Database(locate(url, schema), size=1, settings=FIXED_PLANS)
    await every_statement(store)
    await db.execute(FILL)

    async with store.transaction() as conn:
        with pinned(store, conn):
            before = await conn.fetchval(ROWS_READ, schema)
            assert await every_statement(store) == (1, 3, 1, 3, True)
            assert await conn.fetchval(ROWS_READ, schema) - before < 200
    await store.close()
