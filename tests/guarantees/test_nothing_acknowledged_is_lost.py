"""Guarantee 1: a start, event or decision that was acknowledged is never lost."""

import asyncio
from datetime import timedelta

import asyncpg
import pytest

from durable import Client, InstanceCancelled
from durable.store.local import LocalDatabase
from tests.support.graphs import chain, node, ref
from tests.support.trial_app import APP
from tests.support.waiting import until_waiting

ORDER = chain(
    node("work", "trial.work", {"hold": "began"}),
    node("paid", "wait", {"event": "order.paid", "correlation": ref("input.id")}),
    node("checked", "wait", {"event": "order.checked"}),
    output=[ref("steps.paid.output.payload"), ref("steps.checked.output.payload")],
)


async def place_orders(client, ids):
    orders = {id: await client.start("order", {"id": id}) for id in ids}
    for id, order in orders.items():
        await client.emit("order.paid", f"paid {id}", correlation=id)
        await order.signal("order.checked", f"checked {id}")
    return orders


async def assert_fulfilled(orders):
    for id, order in orders.items():
        assert await order.result(30) == [f"paid {id}", f"checked {id}"]


async def test_starts_events_signals_and_cancels_survive_a_killed_worker(client, processes, trial):
    await client.publish("order", ORDER)
    victim = await processes.start(APP, "--lease", 1)
    orders = await place_orders(client, "abcde")
    unwanted = await client.start("order", {"id": "unwanted"})
    await trial.reached("began", 6)
    victim.kill()
    await victim.exited()
    orders |= await place_orders(client, "fgh")
    await unwanted.cancel("changed my mind")

    trial.release(1)
    trial.release(2)
    await processes.start(APP)

    await assert_fulfilled(orders)
    with pytest.raises(InstanceCancelled, match="changed my mind"):
        await unwanted.result(30)


async def test_an_event_for_a_parked_instance_survives_having_no_worker(client, processes, begin):
    victim = await processes.start(APP, "--lease", 1)
    instance = await begin(node("paid", "wait", {"event": "order.paid", "correlation": "a"}))
    await until_waiting(instance)
    victim.kill()
    await client.emit("order.paid", 7, correlation="a")

    await processes.start(APP)

    assert (await instance.result(30))["payload"] == 7


@pytest.fixture
def own_database(tmp_path_factory):
    database = LocalDatabase(tmp_path_factory.mktemp("crashing"))
    yield database
    database.stop(immediate=True)


async def test_workers_ride_out_a_crash_of_postgresql_and_rerun_nothing(
    own_database, app, schema, processes, trial
):
    url = own_database.start()
    workers = [processes.spawn(APP, "--database", url) for _ in range(2)]
    for worker in workers:
        await worker.ready()
    async with Client(url, app=app, schema=schema) as client:
        await client.publish("order", ORDER)
        orders = await place_orders(client, "abcde")
        await trial.reached("began", 5)

        await asyncio.to_thread(own_database.stop, immediate=True)
        trial.release()
        await trial.reached("left", 5)
        for worker in workers:
            await worker.logged("Trying again")
        await asyncio.to_thread(own_database.start)

        orders |= await place_orders(client, "fg")
        await assert_fulfilled(orders)
    assert [note.attempt for note in trial.notes("began")] == [1] * 7
    for worker in workers:
        assert worker.poll() is None
        assert "Traceback" not in worker.log


async def test_a_lease_counts_from_the_end_of_an_outage(
    own_database, app, schema, processes, trial
):
    url, lease = own_database.start(), 2
    victim = await processes.start(APP, "--database", url, "--lease", lease)
    async with Client(url, app=app, schema=schema) as client:
        await client.publish("order", ORDER)
        orders = await place_orders(client, "a")
        await trial.reached("began")
        await processes.start(APP, "--database", url)

        await asyncio.to_thread(own_database.stop, immediate=True)
        victim.kill()
        trial.release(2)
        await asyncio.sleep(lease)
        await asyncio.to_thread(own_database.start)

        await assert_fulfilled(orders)
        taken_over_at = (await orders["a"].steps())[1].ended_at
    conn = await asyncpg.connect(url)
    restarted_at = await conn.fetchval("SELECT pg_postmaster_start_time()")
    await conn.close()
    assert taken_over_at >= restarted_at + timedelta(seconds=lease)
