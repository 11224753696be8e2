from datetime import timedelta

import pytest

from durable.runtime.telemetry import metrics
from tests.support.graphs import chain, node, ref
from tests.support.waiting import failure_of, until, until_waiting

DO = node("do", "t.do")
HEAR = node("hear", "wait", {"event": "go"})


async def ended(measurements, count):
    def enough():
        totals = measurements.totals("durable.instance.ended")
        return sum(totals.values()) >= count and totals

    return await until(enough)


async def test_each_start_end_and_attempt_is_counted_once(client, start_worker, measurements):
    await client.publish("flow", chain(node("pay", "t.do", {"fails": ref("input")}), HEAR))
    completes, fails, terminated, unbegun = await client.start_many("flow", [0, 1, 0, 0])
    await completes.pause()
    await unbegun.pause()
    await start_worker()
    await completes.resume()
    await until_waiting(terminated)
    await completes.signal("go")
    await failure_of(fails)
    for instance in (terminated, unbegun):
        await instance.terminate()
    await fails.fork("pay")

    assert await ended(measurements, 5) == {
        ("flow", "completed"): 1,
        ("flow", "failed", "declined"): 2,
        ("flow", "terminated"): 2,
    }
    assert measurements.totals("durable.instance.started") == {("flow",): 5}
    assert sum(measurements.totals("durable.instance.duration").values()) == 5
    assert measurements.totals("durable.step.duration") == {
        ("t.do", "run", "completed"): 2,
        ("t.do", "run", "failed", "declined"): 2,
    }
    (batches,) = measurements.points("durable.commit.batch.size").values()
    assert batches.sum >= 7
    assert batches.explicit_bounds[:3] == (1, 2, 4)


async def test_made_up_keys_and_codes_share_one_series_past_the_caps(
    client, start_worker, measurements, monkeypatch
):
    monkeypatch.setattr(metrics, "MOST_DEFINITIONS", 2)
    monkeypatch.setattr(metrics, "MOST_CODES", 1)
    await start_worker()
    for count, (key, code) in enumerate([*zip("abcd", "wxyz", strict=True), ("e", "exception")], 1):
        await client.publish(key, chain(node("pay", "t.do", {"fails": 1, "code": code})))
        await client.start(key)
        totals = await ended(measurements, count)

    assert totals == {
        ("a", "failed", "w"): 1,
        ("b", "failed", "_OTHER"): 1,
        ("_OTHER", "failed", "_OTHER"): 2,
        ("_OTHER", "failed", "exception"): 1,
    }
    assert len(measurements.totals("durable.step.duration")) == 3


async def test_a_timer_is_late_from_its_due_time_but_not_for_a_time_already_past(
    client, launch, measurements, skip_time
):
    past = node("past", "delay", {"until": "2020-01-01T00:00:00Z"})
    instance = await launch(chain(past, node("nap", "delay", {"for": "1h"})))
    await until_waiting(instance, "nap")
    await skip_time(timedelta(hours=3))
    await ended(measurements, 1)

    lateness = measurements.points("durable.timer.lateness")[("timer",)]
    assert (lateness.count, lateness.sum) == (2, pytest.approx(2 * 3_600, abs=100))


async def test_a_lost_attempt_is_counted_by_the_worker_that_takes_over(
    launch, measurements, held, take_back
):
    await launch(chain(node("pack", "t.hold")))
    released = await held.get()
    await take_back()
    released.set()
    await ended(measurements, 1)

    assert measurements.totals("durable.lease.losses") == {("t.hold",): 1}
    assert measurements.totals("durable.step.duration") == {("t.hold", "run", "completed"): 1}


async def test_the_queue_is_measured_without_paused_owners(
    client, start_worker, measurements, skip_time
):
    await client.publish("flow", chain(DO))
    await client.start_many("flow", [1, 2, 3])
    await client.for_owner("acme").start("flow")
    await client.owners.pause("acme")
    await skip_time(timedelta(hours=1))
    await start_worker(roles=["timers"])

    def gauges():
        data = measurements.get_metrics_data()
        found = data.resource_metrics[0].scope_metrics[0].metrics if data else []
        return {metric.name: metric.data.data_points[0].value for metric in found}

    assert await until(gauges) == {
        "durable.queue.depth": 3,
        "durable.queue.age": pytest.approx(3_600, abs=100),
    }


async def test_without_a_provider_nothing_is_stored(db, launch):
    instance = await launch(chain(HEAR))
    await until_waiting(instance)
    await instance.terminate()

    assert (await instance.describe()).trace_id is None
    assert await db.fetchval("SELECT count(*) FROM terminations") == 0
