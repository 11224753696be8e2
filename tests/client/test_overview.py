from dataclasses import astuple
from datetime import timedelta

import pytest

from durable import App, Fail, InvalidInput, LiveCounts
from durable.store.overview import MOST_STARTS
from tests.support.graphs import chain, node, ref, triggered
from tests.support.waiting import failure_of, until, until_waiting


def totals(overview):
    """Started, completed, live, failed and cancelled."""
    _, *columns = zip(*map(astuple, overview.throughput), strict=True)
    return [sum(column) for column in columns]


@pytest.fixture
def shop(app):
    @app.step("t.try", retry={"backoff": [3600]})
    async def attempt(ctx, config: dict):
        if config["how"] == "flaky":
            raise ConnectionError("The bank is away.")
        if config["how"] != "well":
            raise Fail(config["how"], f"It went {config['how']}.")

    return chain(node("pay", "t.try", {"how": ref("input")}))


async def test_an_overview_counts_starts_and_groups_trouble_by_cause(client, shop, launch):
    await (await launch(shop, "well")).result(30)
    for failed in await client.start_many("flow", ["badly", "badly", "oddly"]):
        await failure_of(failed)
    flaky, paused, stopped = await client.start_many("flow", ["flaky"] * 3)
    for instance in (flaky, paused, stopped):
        await until_waiting(instance)
    await paused.pause()
    await stopped.terminate()
    await client.publish("yearly", triggered({"trigger": "schedule", "cron": "@yearly"}))

    seen = await client.overview()
    assert totals(seen) == [7, 1, 2, 3, 1]
    assert (len(seen.throughput), seen.bucket_seconds, seen.capped) == (48, 1800, [])
    assert seen.live == LiveCounts(running=0, queued=0, waiting=1, paused=1)
    assert (seen.failed, seen.retrying) == (3, 1)
    assert [(c.definition, c.node, c.code, c.count, c.message) for c in seen.failures] == [
        ("flow", "pay", "badly", 2, "It went badly."),
        ("flow", "pay", "oddly", 1, "It went oddly."),
    ]
    (retry,) = seen.retries
    assert (retry.example, retry.node, retry.code) == (flaky.id, "pay", "exception")
    assert "The bank is away." in retry.message
    assert [worker.step_types for worker in seen.workers] == [["t.try"]]
    assert [schedule.definition for schedule in seen.schedules] == ["yearly"]


async def test_a_failure_counts_from_when_it_happened(client, shop, launch, skip_time):
    await failure_of(await launch(shop, "early"))
    await client.publish("slow", chain(node("w", "delay", {"for": "7d"}), shop["nodes"][1]))
    await until_waiting(late := await client.start("slow", "late"))
    await skip_time(timedelta(days=8))
    await failure_of(late)
    assert [cause.code for cause in (await client.overview("1h")).failures] == ["late"]


async def test_the_backlog_names_what_no_worker_serves(client, shop, start_worker):
    await client.publish("flow", shop)
    await client.start_many("flow", ["well"] * 2)
    await client.for_owner("acme").start("flow", "well")

    async def lanes(client):
        return [(it.step_type, it.depth, it.served) for it in (await client.overview()).backlog]

    assert await lanes(client) == [(None, 3, False)]
    await start_worker(App())

    async def handed_on():
        return await lanes(client) == [("t.try", 3, False)]

    await until(handed_on)
    acme = client.for_owner("acme")
    assert await lanes(acme) == [("t.try", 1, False)]
    assert (totals(seen := await acme.overview()), seen.workers) == ([1, 0, 1, 0, 0], None)


async def test_throughput_reaches_back_only_as_far_as_it_can_count(client, db):
    await db.execute(f"""
        INSERT INTO instances (
            id, version_id, created_at, priority, semantics, owner, definition, input, trigger)
        SELECT rpad(lpad(to_hex((extract(epoch FROM at) * 1000)::bigint), 12, '0'), 32, '0')::uuid,
               1, at, 0, 1, '', 'd', '1', '1'
        FROM generate_series(0, {MOST_STARTS}) n,
             LATERAL (SELECT now() - n * interval '10 ms') t (at)
    """)
    seen = await client.overview()
    assert (seen.capped, seen.bucket_seconds) == (["throughput"], 60)
    assert seen.throughput[0].started == 6_000


@pytest.mark.parametrize("window", ["1s", "61d", "soon"])
async def test_a_window_out_of_range_is_refused(client, window):
    with pytest.raises(InvalidInput, match="window"):
        await client.overview(window)
