"""When another worker's lease counts as lapsed."""

from durable.store import leases
from durable.store.database import Database
from durable.store.location import locate
from tests.support.graphs import node


async def test_a_worker_that_has_just_regained_the_database_reaps_nobody(url, schema, begin, db):
    await begin(node("step", "trial.work"))
    await db.execute(
        "INSERT INTO workers VALUES (gen_random_uuid(), now() - interval '1h', '20ms', 'w', '{}');"
        "UPDATE queue SET ready_at = NULL, worker_id = (SELECT id FROM workers)"
    )
    database = Database(locate(url, schema))
    try:
        assert await leases.reap(database, connected_for=0) == 0
        assert await leases.reap(database, connected_for=1) == 1
    finally:
        await database.close()
