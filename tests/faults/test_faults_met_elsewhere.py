"""Faults that users of other engines have reported, and that no other test here has as its own."""

import asyncio
from datetime import timedelta

import pytest

from durable import Fail
from durable.store import waits
from durable_worker import Worker
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import failure_of, until


@pytest.mark.parametrize("minutes", [-1, 1])
async def test_a_worker_whose_clock_is_off_neither_fires_early_nor_spins(
    client, launch, skip_time, monkeypatch, minutes
):
    sweeps, fire_due = [], waits.fire_due
    monkeypatch.setattr(waits, "fire_due", lambda *a: sweeps.append(1) or fire_due(*a))
    await skip_time(timedelta(minutes=minutes))
    instance = await launch(chain(node("rest", "delay", {"for": 0.8})))
    await instance.result(30)
    ended = await instance.describe()
    assert ended.ended_at - ended.started_at >= timedelta(seconds=0.8)
    assert len(sweeps) < 200


async def test_two_processes_of_one_name_overlap_and_strand_nothing(
    app, client, db, url, schema, start_worker
):
    began = asyncio.Event()

    @app.step("t.held", concurrency=1)
    async def held(ctx):
        began.set()
        return ctx.attempt if ctx.attempt > 1 else await asyncio.Future()

    await client.publish("flow", chain(node("a", "t.held")))
    async with Worker(app, url, schema=schema, grace=0, lease=600):
        instance = await client.start("flow")
        await began.wait()
        await start_worker(lease=600)
        assert tuple(await db.fetchrow("SELECT count(*), count(DISTINCT name) FROM workers")) == (
            2,
            1,
        )
    assert await instance.result(30) == 2  # Its place under the limit was let go with it.


async def test_keys_of_nested_loops_never_collide(app, env, launch):
    keys = []
    app.step("t.note")(lambda ctx: keys.append(ctx.idempotency_key))
    loops = [node(id, "loop", {"max": 12}) for id in ("outer", "inner")]
    edges = ["start outer", "outer continue inner", "inner continue note", "note inner"]
    edges += ["inner exhausted outer", "outer exhausted done"]
    await (
        await launch(graph([START, *loops, node("note", "t.note"), node("done", "end")], edges))
    ).result()
    assert len(set(keys)) == len(keys) == 144


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b"])
async def test_an_error_is_always_recorded_and_no_neighbour_notices(app, client, launch, text):
    @app.step("t.raise", retry={"max_attempts": 2, "backoff": [0]})
    async def raises(ctx):
        if ctx.input is None:
            return "a\0b"
        raise RuntimeError(text) if ctx.attempt == 1 else Fail(text, text, {text: text})

    await client.publish("flow", chain(node("a", "t.raise")))
    failing, *neighbours = await client.start_many("flow", [1, None, None])
    await launch(chain(node("a", "t.raise")))
    assert (await failure_of(failing)).message.startswith("a")
    assert [s.error.message[-1] for s in await failing.steps() if s.error] == ["b", "b"]
    assert [await each.result(30) for each in neighbours] == ["a\0b"] * 2


async def test_thousands_of_timers_that_fell_due_in_downtime_drain(
    client, db, url, app, schema, start_worker, skip_time
):
    await client.publish("flow", chain(node("rest", "delay", {"for": "1h"})))
    async with Worker(app, url, schema=schema):
        await client.start_many("flow", range(3_000))
        await until(lambda: db.fetchval("SELECT count(*) = 3000 FROM waits"))
    await skip_time(timedelta(days=1))
    await start_worker()
    completed = "SELECT count(*) = 3000 FROM instances WHERE status = 'completed'"
    await until(lambda: db.fetchval(completed), seconds=90)


def endless(*body):
    nodes = [START, node("loop", "loop", {"max": 900_000}), *body, node("done", "end")]
    leaving = ["work loop"] if body[0]["type"] == "set" else ["work true loop", "work false loop"]
    edges = ["start loop", "loop continue work", *leaving, "loop exhausted done"]
    return graph(nodes, edges, limits={"max_steps": 1_000_000})


@pytest.mark.parametrize(
    "work",
    [
        node("work", "set", {"copy": ref("input")}),
        node("work", "condition", {"when": {"field": "input", "op": "contains", "value": "x"}}),
        node("work", "condition", {"when": {"any": [{"field": "input", "op": "empty"}] * 999}}),
    ],
    ids=["copying", "searching", "wide"],
)
async def test_no_graph_holds_a_worker_with_pure_nodes(env, launch, work):
    failed = await failure_of(await launch(endless(work), ["y" * 1_000] * 3_000))
    assert (failed.code, "in a row" in failed.message) == ("step_limit_exceeded", True)


@pytest.mark.parametrize(("text", "item"), [("É", "e"), ("9", 1), ("9", "2030-01-01")])
async def test_a_long_text_is_not_read_again_for_each_item_of_a_list(env, launch, text, item):
    among = {"field": "input.text", "op": "in", "value": ref("input.list"), "case": "insensitive"}
    nodes = [START, node("among", "condition", {"when": among}), node("done", "end", {"output": 0})]
    edges = ["start among", "among false done", "among true done"]
    input = {"text": text * 500_000, "list": [item] * 100_000}
    assert await (await launch(graph(nodes, edges), input)).result() == 0
