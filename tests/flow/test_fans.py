import asyncio

import pytest

from durable import Fail, NotRetryable
from tests.support.graphs import START, chain, fan_out, graph, node, ref
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting

DOUBLES = chain(node("double", "t.double", {"n": ref("input.item")}))
WAITS = chain(node("hear", "wait", {"event": "go"}), output=ref("steps.hear.output.payload"))


@pytest.fixture
def doubled(app):
    """Lists the key of each attempt by its number. Those in `doubled.broken` fail."""

    class Doubled(dict):
        broken = frozenset()

    calls = Doubled()

    @app.step("t.double")
    async def double(ctx, config: dict):
        calls.setdefault(str(config["n"]), []).append(ctx.idempotency_key)
        if config["n"] in list(calls.broken):
            raise Fail("odd", f"{config['n']} is broken.")
        await asyncio.sleep(0)
        return config["n"] * 2

    return calls


def mapping(inner=DOUBLES, **config):
    return chain(node("each", "map", {"items": ref("input"), "graph": inner, **config}))


async def live_children(client, instance, count):
    async def enough():
        found = await client.instances(parent=instance.id, status="waiting")
        return len(found) == count and [client.instance(child.id) for child in reversed(found)]

    return await until(enough)


@pytest.mark.parametrize("count", [0, 1, 250])
async def test_a_map_gives_its_results_in_order_with_one_slot(launch, doubled, count):
    instance = await launch(mapping(), list(range(count)), concurrency=1 if count < 9 else 50)
    assert await instance.result(30) == {"results": [n * 2 for n in range(count)], "errors": []}


async def test_the_window_slides_as_each_child_ends(client, launch):
    instance = await launch(mapping(WAITS, concurrency=2), ["a", "b", "c"])
    first, second = await live_children(client, instance, 2)
    await second.signal("go", 2)
    await second.result(30)
    assert (await live_children(client, instance, 2))[0] == first
    await instance.signal("go", "all")
    assert (await instance.result(30))["results"] == ["all", 2, "all"]


async def test_a_child_reads_its_batch_its_index_and_the_shared_input(launch):
    echo = graph([START, node("done", "end", {"output": ref("input")})], ["start done"])
    instance = await launch(mapping(echo, batch=2, input={"to": "x"}), [1, 2, 3])
    assert (await instance.result(30))["results"] == [
        {"to": "x", "item": [1, 2], "index": 0},
        {"to": "x", "item": [3], "index": 1},
    ]


@pytest.mark.parametrize("results", [True, False])
async def test_collect_lists_the_errors(launch, doubled, results):
    doubled.broken = {1}
    instance = await launch(mapping(on_error="collect", results=results), [0, 1, 2])
    assert await instance.result(30) == {
        "results": [0, None, 4] if results else [],
        "errors": [{"index": 1, "code": "odd", "message": "1 is broken."}],
    }


async def test_a_failure_stops_the_map_and_a_retry_repeats_no_finished_item(launch, doubled):
    doubled.broken = {3}
    instance = await launch(mapping(concurrency=2), list(range(40)))
    failed = await failure_of(instance)
    assert (failed.code, failed.details["index"], "39" in doubled) == ("odd", 3, False)
    await instance.retry()
    assert (await failure_of(instance)).details["index"] == 3
    doubled.broken = set()
    await instance.retry()
    assert (await instance.result(30))["results"] == [n * 2 for n in range(40)]
    assert (len(doubled["0"]), len(doubled["3"])) == (1, 3)
    assert {len(set(keys)) for keys in doubled.values()} == {1}


async def test_a_failed_child_can_be_retried_only_while_its_parent_still_collects(
    client, launch, doubled
):
    doubled.broken = {0, 1}
    slow = chain(node("double", "t.double", {"n": ref("input.item")}), WAITS["nodes"][1], output=1)
    instance = await launch(mapping(slow, on_error="collect"), [0, 1, 2])

    async def both_failed():
        return len(found := await client.instances(status="failed")) == 2 and found

    late, early = (client.instance(child.id) for child in await until(both_failed))
    doubled.broken = set()
    await early.retry()
    await instance.signal("go")
    assert (await instance.result(30))["results"] == [1, None, 1]
    with pytest.raises(NotRetryable, match="moved on"):
        await late.retry()


async def test_parallel_runs_inline_graphs_and_definitions(client, launch, doubled):
    await client.publish("doubles", DOUBLES)
    branches = {
        "a": {"definition": "doubles", "input": {"item": 4}},
        "b": {"graph": mapping(), "input": [1, 2]},
    }
    instance = await launch(chain(node("both", "parallel", {"branches": branches})))
    assert await instance.result(30) == {
        "results": {"a": 8, "b": {"results": [2, 4], "errors": []}}
    }
    names = {child.definition for child in await client.instances()}
    assert names == {"flow", "doubles", "flow/both.b", "flow/both.b/each"}


async def test_the_first_branch_to_complete_wins_and_the_rest_are_cancelled(
    client, launch, doubled
):
    doubled.broken = {0}
    never = chain(node("hear", "wait", {"event": "never"}))
    broken = chain(node("double", "t.double", {"n": 0}))
    instance = await launch(chain(fan_out("race", "any", broken=broken, slow=never, quick=WAITS)))
    await until(lambda: client.instances(status="failed"))
    await instance.signal("go", 7)
    results = {"broken": None, "slow": None, "quick": 7}
    assert await instance.result(30) == {"results": results, "winner": "quick"}
    statuses = sorted(child.status for child in await client.instances(parent=instance.id))
    assert statuses == ["cancelled", "completed", "failed"]


async def test_a_race_that_nobody_wins_fails(launch, doubled):
    doubled.broken = {0}
    broken = chain(node("double", "t.double", {"n": 0}))
    failed = await failure_of(await launch(chain(fan_out("race", "any", a=broken, b=broken))))
    assert (failed.code, failed.details["branch"]) == ("odd", "a")


async def test_an_early_signal_reaches_a_nested_branch(client, start_worker):
    await client.publish("flow", chain(fan_out("outer", a=chain(fan_out("inner", b=WAITS)))))
    instance = await client.start("flow")
    await instance.signal("go", 1)
    await start_worker()
    assert await instance.result(30) == {"results": {"a": {"results": {"b": 1}}}}


async def test_a_later_fan_does_not_take_the_signal_that_an_earlier_one_took(client, launch):
    instance = await launch(chain(fan_out("first", a=WAITS), fan_out("second", a=WAITS)))
    await instance.signal("go", 1)
    await until_waiting(instance, "second")
    await live_children(client, instance, 1)
    await instance.signal("go", 2)
    assert await instance.result(30) == {"results": {"a": 2}}


async def test_a_cancelled_parent_ends_after_its_children(client, launch):
    instance = await launch(mapping(WAITS, concurrency=3), list(range(9)))
    await live_children(client, instance, 3)
    await instance.cancel()
    await until_cancelled(instance)
    assert [c.status for c in await client.instances(parent=instance.id)] == ["cancelled"] * 3


async def test_a_cancelled_child_fails_its_parent(client, launch):
    instance = await launch(mapping(WAITS), [1, 2])
    await (await live_children(client, instance, 2))[1].terminate()
    failed = await failure_of(instance)
    assert (failed.code, failed.details["index"]) == ("child_cancelled", 1)


async def test_an_item_that_its_child_refuses_starts_none(client, launch):
    inputs = [{"name": "item", "type": "number"}, {"name": "index", "type": "number"}]
    start = node("start", "trigger", {"trigger": "manual", "inputs": inputs})
    await client.publish("strict", graph([start, node("done", "end")], ["start done"]))
    each = node("each", "map", {"items": [1, "two"], "definition": "strict"})
    failed = await failure_of(await launch(chain(each)))
    assert (failed.code, "inputs[1]" in failed.message) == ("start_refused", True)
    assert await client.instances(definition="strict") == []


async def test_results_past_the_limit_stop_the_map(launch, doubled, monkeypatch):
    monkeypatch.setattr("durable.limits.MAP_RESULT_BYTES", 5_000)
    instance = await launch(mapping(concurrency=1), [str(n) * 1_000 for n in range(9)])
    assert (await failure_of(instance)).code == "payload_too_large"
    assert len(doubled) < 9


async def test_an_inline_run_runs_its_children(client, doubled):
    await client.publish("flow", chain(fan_out("both", a=mapping(items=[1, 2, 3], concurrency=2))))
    output = await client.run("flow", inline=True, timeout=30)
    assert output["results"]["a"]["results"] == [2, 4, 6]


async def test_the_details_of_collected_failures_do_not_count_as_results(app, launch, monkeypatch):
    @app.step("t.refuse")
    async def refuse(ctx):
        raise Fail("refused", "No.", "x" * 2_000)

    monkeypatch.setattr("durable.limits.MAP_RESULT_BYTES", 5_000)
    instance = await launch(mapping(chain(node("a", "t.refuse")), on_error="collect"), [1] * 5)
    assert [error["code"] for error in (await instance.result(30))["errors"]] == ["refused"] * 5


async def test_a_child_that_is_retried_before_its_fan_hears_has_not_failed(
    client, db, launch, doubled
):
    doubled.broken = {1}
    late = chain(WAITS["nodes"][1], node("double", "t.double", {"n": ref("input.item")}))
    instance = await launch(mapping(late), [1])
    (child,) = await live_children(client, instance, 1)
    async with db.transaction():
        await db.execute("SELECT FROM fans FOR UPDATE")
        await child.signal("go")
        await failure_of(child)
        doubled.broken = set()
        retrying = asyncio.create_task(child.retry())
        blocked = "SELECT true FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        await until(lambda: db.fetchval(blocked))
    try:
        await retrying
    except NotRetryable:  # The fan service got the lock first.
        await failure_of(instance)
        await instance.retry()
    assert (await instance.result(30))["results"] == [2]
