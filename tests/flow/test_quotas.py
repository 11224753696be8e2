import asyncio
from datetime import timedelta

import pytest

from durable import ConfigurationError, Rate, Retry
from tests.support.graphs import chain, node
from tests.support.waiting import until, until_cancelled

RETRY_AT_ONCE = {"backoff": [0]}


async def test_a_limit_of_three_holds_with_four_workers_racing(app, client, start_worker):
    running, peaks = set(), []

    @app.step("t.call", concurrency=3, retry=RETRY_AT_ONCE)
    async def call(ctx):
        running.add(ctx.idempotency_key)
        peaks.append(len(running))
        await until(lambda: max(peaks) >= 3)
        await ctx.progress("a round trip, for rivals to race in")
        running.remove(ctx.idempotency_key)
        if ctx.attempt == 1 and ctx.input % 5 == 0:
            raise Retry("busy")

    await client.publish("flow", chain(node("a", "t.call"), node("b", "t.call")))
    for _ in range(4):
        await start_worker()
    await asyncio.gather(*(i.result(60) for i in await client.start_many("flow", range(30))))
    assert (max(peaks), len(peaks)) == (3, 72)


async def test_held_work_takes_no_slot_and_a_cancel_frees_a_place_only_when_it_lands(
    app, client, start_worker
):
    began, finish = [], asyncio.Event()

    @app.step("t.call", concurrency=1)
    async def call(ctx):
        began.append(ctx.instance_id)
        try:
            await finish.wait()
        except asyncio.CancelledError:
            began.append("cancelled")
            await finish.wait()

    @app.step("t.free")
    async def free(ctx):
        return "ran"

    await client.publish("limited", chain(node("a", "t.call")))
    await client.publish("free", chain(node("a", "t.free")))
    await start_worker(concurrency=2)
    await client.start_many("limited", range(5))
    first = client.instance((await until(lambda: began))[0])
    await first.cancel()
    await until(lambda: "cancelled" in began)
    assert await client.run("free", timeout=30) == "ran"
    assert len(began) == 2
    finish.set()
    await until_cancelled(first)
    await until(lambda: len(began) == 6)


async def test_a_shared_rate_counts_retries_and_slides(app, client, db, start_worker, skip_time):
    calls = []

    async def call(ctx):
        calls.append(ctx.node)
        if ctx.attempt == 1:
            raise Retry("busy")

    for key in ("t.a", "t.b"):
        app.step(key, rate=Rate(4, per="1h", key="vendor"), retry=RETRY_AT_ONCE)(call)
        await client.publish(key, chain(node("call", key)))
    await start_worker()
    await start_worker()
    instances = await client.start_many("t.a", range(3)) + await client.start_many("t.b", range(2))
    held = "SELECT count(*) > 0 AND bool_and(ready_at IS NOT NULL AND step_type <> '') FROM queue"
    for expected, minutes in ((4, 40), (4, 21), (8, 61)):
        await until(lambda: len(calls) >= expected)  # noqa: B023
        await until(lambda: db.fetchval(held))
        assert len(calls) == expected
        await skip_time(timedelta(minutes=minutes))
    await asyncio.gather(*(instance.result(30) for instance in instances))
    assert len(calls) == 10


async def test_owners_take_turns_under_a_limit(app, client, start_worker):
    owners = []

    @app.step("t.call", concurrency=1)
    async def call(ctx):
        owners.append(ctx.owner)

    await client.publish("flow", chain(node("a", "t.call")))
    await client.for_owner("a").start_many("flow", range(30))
    last = await client.for_owner("b").start("flow")
    await start_worker()
    await last.result(30)
    assert owners.index("b") < 10


async def test_an_inline_run_keeps_to_the_limit(app, client):
    running, peaks = set(), []

    @app.step("t.call", concurrency=1)
    async def call(ctx):
        running.add(ctx.instance_id)
        await ctx.progress(1)
        peaks.append(len(running))
        running.remove(ctx.instance_id)

    await client.publish("flow", chain(node("a", "t.call")))
    await asyncio.gather(*(client.run("flow", inline=True, timeout=30) for _ in range(3)))
    assert peaks == [1, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"concurrency": 0}, "whole number from 1"),
        (lambda: {"rate": 5}, "must be a Rate"),
        (lambda: {"rate": Rate(5, per=0)}, "longer than zero"),
        (lambda: {"rate": Rate(2, key="vendor")}, "must be equal"),
    ],
)
async def test_a_bad_limit_is_refused(app, options, message):
    app.step("t.first", rate=Rate(1, key="vendor"))(lambda ctx: None)
    with pytest.raises(ConfigurationError, match=message):
        app.step("t.second", **options())(lambda ctx: None)


async def test_a_worker_that_does_not_serve_a_limited_step_announces_it(app, db, schema, launch):
    @app.step("t.call", concurrency=1, queue="vendor")
    async def call(ctx): ...

    hints = []
    await db.add_listener(f"{schema} work", lambda *heard: hints.append(heard[-1]))
    await launch(chain(node("a", "t.call")), queues=["default"])
    await until(lambda: "quotas" in hints)
