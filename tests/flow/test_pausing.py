import asyncio
from datetime import timedelta

import pytest

from durable import InstanceEnded
from tests.support.graphs import chain, node
from tests.support.waiting import until, until_cancelled, until_waiting

HEARS = chain(node("hear", "wait", {"event": "go"}))


def at_rest(db):
    return until(
        lambda: db.fetchval(
            "SELECT bool_and(coalesce(worker_id::text, ready_at::text) IS NULL) FROM queue"
        )
    )


async def test_a_running_step_finishes_and_no_other_begins(app, client, db, launch):
    ran, finish = [], asyncio.Event()

    @app.step("t.step")
    async def step(ctx):
        ran.append(ctx.node)
        await finish.wait()

    instance = await launch(chain(node("a", "t.step"), node("b", "t.step")))
    await until(lambda: ran)
    assert [await instance.pause(by="operator"), await instance.pause()] == [True, False]
    assert (await instance.describe()).status == "paused"
    finish.set()
    await at_rest(db)
    assert (ran, (await instance.history())[-1].by) == (["a"], "operator")
    assert [found.id for found in await client.instances(status="paused")] == [instance.id]
    finish.clear()
    assert [await instance.resume(), await instance.resume()] == [True, False]
    finish.set()
    await instance.result(30)
    assert ran == ["a", "b"]
    with pytest.raises(InstanceEnded):
        await instance.pause()


async def test_events_and_timers_take_effect_on_resuming(db, launch, skip_time):
    instance = await launch(chain(node("rest", "delay", {"for": "1h"}), HEARS["nodes"][1]))
    await until_waiting(instance)
    await at_rest(db)
    await instance.pause()
    await instance.signal("go", 7)
    await skip_time(timedelta(hours=2))
    await until(lambda: db.fetchval("SELECT count(*) = 0 FROM deliveries"))
    assert (await instance.describe()).node == "rest"
    await instance.resume()
    assert await instance.result(30) == {"payload": 7}


async def test_a_resumed_wait_hears_later_events(db, launch):
    instance = await launch(HEARS)
    await at_rest(db)
    await instance.pause()
    await instance.resume()
    await at_rest(db)
    await instance.signal("go", 7)
    assert await instance.result(30) == {"payload": 7}


async def test_a_cancel_is_not_lost_behind_a_pause_that_was_yet_to_be_recorded(
    client, db, start_worker
):
    await client.publish("flow", HEARS)
    instance = await client.start("flow")
    await db.execute("UPDATE queue SET orphaned = true")  # As after its worker's death.
    await instance.pause()
    await instance.cancel()
    await start_worker()
    await until_cancelled(instance)


async def test_a_paused_instance_can_be_cancelled(client, start_worker):
    await client.publish("flow", HEARS)
    instance = await client.start("flow")
    await instance.pause()
    await start_worker()
    await instance.cancel()
    await until_cancelled(instance)
