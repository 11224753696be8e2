import asyncio

import asyncpg
import pytest

from durable import replay
from tests.hosts.network import network_with_cluster
from tests.support import trial_app
from tests.support.graphs import chain, node
from tests.support.waiting import until

GRAPH = chain(
    node("first", "trial.book"),
    node("held", "trial.book", {"hold": "inside once"}),
    node("hear", "wait", {"event": "go"}),
    node("last", "trial.book"),
)
INSTANCES = 8  # Fewer than a worker's connections for `once`, so that all are held inside one.


@pytest.fixture
def hosts():
    with network_with_cluster() as both:
        yield both


@pytest.fixture
def url(hosts):
    return hosts[1].near_url


@pytest.fixture
def app():
    return trial_app.app


async def test_a_partition_that_heals_and_a_failover_double_and_lose_nothing(
    hosts, client, db, url, schema, processes
):
    (network, cluster), trial = hosts, processes.trial

    async def start_host(number):
        prefix = network.on(network.add_host(number))
        options = ["--database", cluster.url, "--lease", 3]
        return await processes.start(trial_app.APP, *options, prefix=prefix)

    async def start_held(count):
        instances = await client.start_many("flow", range(INSTANCES))
        await trial.reached("inside once", times=count, node="held", attempt=1)
        return instances

    await db.execute("CREATE TABLE ledger (instance text, attempt integer)")
    await client.publish("flow", GRAPH)
    trial.release(attempt=2)
    cut_off = await start_host(1)
    before = await start_held(INSTANCES)
    other = await start_host(2)

    network.cut("w1")
    await trial.reached("after once", times=INSTANCES, node="held", pid=other.pid)
    trial.release(attempt=1)  # It tries to commit into the void, and again once it is back.
    network.heal("w1")
    await until(lambda: db.fetchval("SELECT count(*) = 2 FROM workers"), seconds=120)
    assert trial.notes("after once", node="held", pid=cut_off.pid) == []

    after = await client.start_many("flow", range(300))
    for instance in [*before, *after]:
        await instance.signal("go")
    busy = await client.start_many("flow", range(300))
    await client.emit("go", correlation="everyone")
    await until(lambda: len(trial.notes("after once", instance=busy[20].id)))
    await asyncio.to_thread(cluster.fail_over)

    promoted = await asyncpg.connect(url, server_settings={"search_path": schema})
    await until(lambda: promoted.fetchval("SELECT count(*) = 0 FROM queue"), seconds=120)
    counts = dict(await promoted.fetch("SELECT instance, count(*) FROM ledger GROUP BY 1"))
    await promoted.close()
    assert counts == {instance.id: 3 for instance in [*before, *after, *busy]}
    for instance in [*before, *after, *busy]:
        assert replay(GRAPH, await instance.history()).status == "completed"
    assert (cut_off.poll(), other.poll()) == (None, None)
