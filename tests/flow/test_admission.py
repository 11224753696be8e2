from datetime import UTC, datetime

import pytest

from durable import Client, Fail, InvalidInput
from tests.support.graphs import chain, node, ref
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting

HEAR = node("hear", "wait", {"event": "go"})


@pytest.fixture
def began(app):
    inputs = []

    @app.step("t.begin")
    async def begin(ctx):
        inputs.append(ctx.input["n"])
        if ctx.input.get("fails") and ctx.attempt == 1:
            raise Fail("broken")

    return inputs


def limited(on_conflict, most=1):
    terms = {"key": ref("input.key", default=None), "max": most, "on_conflict": on_conflict}
    return chain(node("begin", "t.begin"), HEAR, concurrency=terms)


async def test_instances_of_a_key_run_one_by_one_in_order(app, client, start_worker):
    order = []

    @app.step("t.note")
    async def note(ctx):
        order.append(ctx.input)

    steps = node("a", "t.note"), node("rest", "delay", {"for": 0.001}), node("b", "t.note")
    await client.publish("flow", chain(*steps, concurrency={}))
    for _ in range(3):
        await start_worker()
    instances = [await client.start("flow", n) for n in range(5)]
    instances += await client.start_many("flow", range(5, 12))
    await instances[-1].result(100)
    assert order == [n for n in range(12) for _ in "ab"]


async def test_keys_and_owners_do_not_hold_each_other_up(client, launch, began):
    await launch(limited("queue", most=2), {"n": 0, "key": 7})
    _, queued, _ = await client.start_many(
        "flow", [{"n": 1, "key": "7"}, {"n": 2, "key": 7}, {"n": 3, "key": 8}]
    )
    await client.for_owner("other").start("flow", {"n": 4, "key": 7})
    await until(lambda: len(began) == 4)
    assert sorted(began) == [0, 1, 3, 4]
    description = await queued.describe()
    assert (description.status, "settings.concurrency" in description.why) == ("waiting", True)
    await queued.cancel()
    await until_cancelled(queued)
    assert 2 not in began


async def test_skip_cancels_the_newcomer(client, launch, began):
    first = await launch(limited("skip"), {"n": 0})
    assert "Skipped" in (await until_cancelled(await client.start("flow", {"n": 1}))).reason
    await first.signal("go")
    await first.result(30)
    await until_waiting(await client.start("flow", {"n": 2}), "hear")
    assert began == [0, 2]


async def test_replace_cancels_all_but_the_newest(client, launch, began):
    first = await launch(limited("replace"), {"n": 0})
    await until_waiting(first, "hear")
    *middle, last = await client.start_many("flow", [{"n": n} for n in (1, 2, 3)])
    await until_waiting(last, "hear")
    assert (await first.describe()).status == "cancelled"
    for instance in middle:
        assert "Replaced" in (await until_cancelled(instance)).reason
    assert began == [0, 3]


async def test_a_retried_instance_queues_for_its_slot_again(client, launch, began):
    first = await launch(limited("replace"), {"n": 0, "fails": True})
    await failure_of(first)
    second = await client.start("flow", {"n": 1})
    await until_waiting(second, "hear")
    await first.retry()
    await first.signal("go")
    assert "settings.concurrency" in (await first.describe()).why
    await second.signal("go")
    await second.result(30)
    await first.result(30)
    assert began == [0, 1, 0]


async def test_a_parent_hears_of_a_child_that_was_skipped(client, launch, began):
    await client.publish("child", limited("skip"))
    await client.start("child", {"n": 0})
    each = {"items": [1], "definition": "child", "on_error": "collect"}
    (error,) = (await (await launch(chain(node("each", "map", each)))).result(30))["errors"]
    assert error["code"] == "child_cancelled"


async def test_a_delayed_start_keeps_its_signals_and_its_whole_timeout(client, env, began):
    await client.publish("flow", chain(node("begin", "t.begin"), HEAR, timeout="1h"))
    late = await client.start("flow", {"n": "late"}, delay="2d")
    await late.signal("go", 7)
    past = datetime(2000, 1, 1, tzinfo=UTC)
    await env.assert_status(await client.start("flow", {"n": "now"}, delay=past), "waiting")
    assert (began, "due to start" in (await late.describe()).why) == (["now"], True)
    await env.advance("2d")
    assert await late.result(30) == {"payload": 7}


async def test_a_delay_needs_a_time_zone(client):
    with pytest.raises(InvalidInput, match="time zone"):
        await client.start("flow", delay=datetime(2030, 1, 1))  # noqa: DTZ001


async def test_a_slot_is_never_given_out_before_its_owner_is_known(
    client, invoices, url, schema, start_worker
):
    await client.publish("flow", chain(HEAR, concurrency={}), subject_type="invoice")
    subject = await invoices.add(tenant="acme")
    async with Client(url, schema=schema) as blind:
        with pytest.raises(InvalidInput, match="for_owner"):
            await blind.start("flow", subject=subject)
        instance = await blind.for_owner("acme").start("flow", subject=subject)
        await start_worker()
        await until_waiting(instance, "hear")
