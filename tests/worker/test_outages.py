"""What a crash of the database, a lost connection or a frozen process must not cost."""

import asyncio
import socket
from uuid import uuid4

import asyncpg
import pytest
from pydantic import BaseModel

from durable import App, Client, DatabaseUnavailable
from durable.runtime.outages import persist
from durable.store import leases
from durable.store.database import Database
from durable.store.location import locate
from durable_worker import Worker
from tests.support.graphs import chain, node
from tests.support.proxy import LossyProxy
from tests.support.waiting import failure_of, until

NO_RETRY = {"retry": {"max_attempts": 1}}


class Order(BaseModel):
    total: int


@pytest.fixture
def app():
    return App()


async def test_a_new_worker_counts_leases_from_the_end_of_recovery(own_database):
    location = locate(own_database.start(), "durable")
    async with Client(location.url) as client:
        await client.migrate()
    store = Database(location)
    await leases.renew(store, leases.Registration(str(uuid4()), "live", 0.05, [""]))
    await store.close()
    own_database.stop(immediate=True)
    own_database.start()
    # As after a long recovery, the server started more than a lease before anyone could connect.
    aged = "SELECT WHERE now() - pg_postmaster_start_time() > interval '0.1s'"
    await until(lambda: store.fetch(aged))

    async def reaped():
        await leases.reap(store, connected_for=86_400)
        return not await store.fetch("SELECT FROM durable.workers")

    assert not await reaped()
    await until(reaped)
    await store.close()


async def test_a_worker_that_starts_before_its_database_waits_for_it(own_database, app, caplog):
    url = own_database.start()
    own_database.stop()
    worker = Worker(app, url, schema="late", grace=0)
    starting = asyncio.create_task(worker.__aenter__())
    await until(lambda: "Trying again" in caplog.text or starting.done())
    assert not worker.healthy

    await asyncio.to_thread(own_database.start)
    await starting
    assert worker.healthy
    # Other workers could not renew either, so their leases count from about now.
    assert worker._engine.heartbeat.connected_for < 3_600
    await worker.__aexit__()


async def test_a_worker_that_loses_its_connection_as_it_starts_goes_on(url, schema, app):
    async with LossyProxy(url) as proxy:
        proxy.lose_reply_to(b"COMMIT;\0")
        async with Worker(app, proxy.url, schema=schema) as worker:
            assert (worker.healthy, proxy.lost) == (True, 1)


async def test_a_worker_with_a_wrong_url_or_password_does_not_wait(own_database, app):
    url = own_database.start()
    admin = await asyncpg.connect(url)
    await admin.execute("CREATE ROLE u1 LOGIN PASSWORD 'right'")
    rules = own_database.directory / "postgres" / "pg_hba.conf"
    rules.write_text("local all u1 scram-sha-256\n" + rules.read_text())
    await admin.close()
    own_database.stop()
    own_database.start()
    async with LossyProxy(url) as proxy:
        for wrong, message in [
            (url.replace("durable@", "u1:wrong@"), "password authentication failed"),
            (url.replace("durable@", "u2@"), '"u2" does not exist'),
            (url.replace("/postgres?", "/shop?"), '"shop" does not exist'),
            (f"{url}&colour=red", "colour"),
            (proxy.url.replace("disable", "require"), "rejected SSL"),
        ]:
            with pytest.raises(DatabaseUnavailable, match=message):
                async with asyncio.timeout(30), Worker(app, wrong):
                    pass


async def test_a_server_that_never_answers_does_not_hide_the_next(url, schema, monkeypatch):
    monkeypatch.setattr("durable.store.hosts.CONNECT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        async with LossyProxy(url) as proxy:
            both = proxy.url.replace("@", f"@127.0.0.1:{silent.getsockname()[1]},")
            store = Database(locate(both, schema))
            assert await persist(lambda: store.fetch("SELECT"))
            await store.close()


async def test_a_lapsed_workers_open_transactions_are_ended(url, schema, db, start_worker):
    """A process may freeze while it advances a fan, or while a claim's rows are on their way."""
    engine = (await start_worker(lease=0.5))._engine
    await db.execute("CREATE TABLE locked AS SELECT 1 AS n")
    await start_worker()
    async with engine.db.connection() as conn:
        await conn.execute(f"BEGIN; SELECT FROM {schema}.locked FOR UPDATE")
        await asyncio.to_thread(engine.heartbeat.stop)

        assert await db.fetchval("SELECT n FROM locked FOR UPDATE", timeout=30) == 1


async def test_a_connection_that_the_server_is_ending_can_be_given_back(url, schema, db):
    async with LossyProxy(url) as proxy:
        store = Database(locate(proxy.url, schema))
        async with store.connection() as conn:
            await conn.execute("BEGIN")
            proxy.hides_hangups = True
            await db.execute("SELECT pg_terminate_backend($1, 30000)", conn.get_server_pid())
            await until(lambda: proxy.hidden)
            await db.execute("SELECT")  # A turn of the loop, in which the driver reads the news.
        assert await store.fetch("SELECT")
        await store.close()


@pytest.mark.parametrize("read", [b"SELECT f.id, f.progress", b"AND undoable AND position"])
async def test_a_built_in_step_spends_no_retry_on_a_lost_connection(url, schema, app, client, read):
    each = {"items": [7], "graph": chain(node("a", "set", {"n": 1}), output=7)}
    await client.publish("flow", chain(node("each", "map", each), **NO_RETRY))
    async with LossyProxy(url) as proxy, Worker(app, proxy.url, schema=schema):
        proxy.cut_at(read)
        instance = await client.start("flow")

        assert (await instance.result(30))["results"] == [7]
    assert "failed" in [step.status for step in await instance.steps()]


async def test_a_loader_spends_no_retry_on_a_lost_connection(app, client, start_worker):
    loads = []

    async def load(db, id):
        if workers and len(loads) < 2:
            loads.append(id)
            await db.execute("SELECT pg_terminate_backend(pg_backend_pid())")
        return Order(total=5)

    workers = []
    app.subject("order", Order, load=load)
    graph = chain(node("a", "set", {"n": 1}), output={"ref": "subject.total"}, **NO_RETRY)
    await client.publish("flow", graph, subject_type="order")
    instance = await client.start("flow", subject=("order", 1))
    workers.append(await start_worker())

    assert await instance.result(30) == 5
    assert len(loads) == 2


async def test_the_outage_of_another_database_does_spend_a_retry(app, launch, tmp_path):
    @app.step("other.look", **NO_RETRY)
    async def look(ctx):
        async with Client(f"postgresql://u1@/other?host={tmp_path}") as other:
            await other.instances()

    failure = await failure_of(await launch(chain(node("a", "other.look"))))
    assert "Cannot connect" in failure.message
