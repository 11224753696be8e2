from durable.store import approvals
from durable.store.database import Database
from durable.store.location import locate
from tests.support.approvals import asks, request_of
from tests.support.databases import pinned

# Every one of 5,000 tenants has a request for its own user "u1".
FILL = """
INSERT INTO approvals (
    id, instance_id, created_at, continue_on_rejection, owner, node, stages, excluded, title, data)
SELECT gen_random_uuid(), instance_id, now(), false, n::text, node, stages, excluded, title, data
FROM approvals, generate_series(1, 5000) n;
INSERT INTO approvers (instance_id, request_id, stage, pending, weight, owner, user_id)
SELECT instance_id, id, 1, true, 1, owner, 'u1' FROM approvals WHERE owner <> '';
"""
ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
WHERE relnamespace = $1::text::regnamespace
"""


async def test_a_pending_list_reads_only_its_page(client, launch, url, schema, db):
    await request_of(client, await launch(asks("u1")))
    await db.execute(FILL)
    store = Database(locate(url, schema), size=1)
    async with store.transaction() as conn:
        with pinned(store, conn):
            before = await conn.fetchval(ROWS_READ, schema)
            for user, owner, found in [("u1", "", 3), ("u1", "4000", 1), ("u2", "", 0)]:
                assert len(await approvals.pending(store, user, owner, None, 3)) == found
            assert await conn.fetchval(ROWS_READ, schema) - before < 100
    await store.close()
