from dataclasses import replace
from time import monotonic

import pytest

from durable import InvalidInput
from durable.runtime.engine import Engine
from durable.runtime.run import open_run
from durable.store import claims
from tests.support.graphs import START, graph, node, ref
from tests.support.waiting import failure_of, until, until_waiting


def subscription(start=START, label="v1"):
    """Takes one "tick" each time round, and ends on the payload "stop"."""
    stop = {"field": "steps.hear.output.payload", "op": "equals", "value": "stop"}
    nodes = [
        start,
        node("hear", "wait", {"event": "tick"}),
        node("bill", "t.bill", {"label": label}),
        node("stop", "condition", {"when": stop}),
        node("again", "end", {"restart": {"input": {"last": ref("steps.hear.output.payload")}}}),
        node("done", "end", {"output": ref("input")}),
    ]
    edges = ["start hear", "hear received bill", "bill stop", "stop true done", "stop false again"]
    return graph(nodes, edges, limits={"max_steps": 5})


def bills(app):
    billed = []

    @app.step("t.bill")
    async def bill(ctx, config: dict):
        async def book(db):
            billed.append((config["label"], ctx.idempotency_key))

        await ctx.once("book", book)

    return billed


async def test_it_starts_over_with_its_unconsumed_events_and_new_keys(app, client, start_worker):
    billed = bills(app)
    await client.publish("flow", subscription())
    instance = await client.start("flow", {"last": 0}, idempotency_key="k")
    for payload in (1, 2, 3, "stop"):
        await instance.signal("tick", payload)
    await start_worker()
    assert await instance.result(30) == {"last": 3}
    assert len(set(billed)) == 4
    assert [step.visit for step in await instance.steps()] == [1] * 5
    assert await client.start("flow", {"last": 0}, idempotency_key="k") == instance


async def test_it_moves_to_the_current_version(app, client, launch):
    billed = bills(app)
    instance = await launch(subscription())
    await until_waiting(instance)
    await client.publish("flow", subscription(label="v2"))
    for payload in (1, "stop"):
        await instance.signal("tick", payload)
    await instance.result(30)
    assert ([label for label, _ in billed], (await instance.describe()).version) == (
        ["v1", "v2"],
        2,
    )


async def test_an_input_that_the_current_version_refuses_fails_it_until_retried(
    app, client, launch
):
    bills(app)
    instance = await launch(subscription())
    needs = {"trigger": "manual", "inputs": [{"name": "plan", "type": "string", "required": True}]}
    await client.publish("flow", subscription(node("start", "trigger", needs)))
    await instance.signal("tick", 1)
    assert (await failure_of(instance)).code == "start_refused"
    await client.publish("flow", subscription())
    await instance.retry()

    async def restarted():
        return (await instance.describe()).input == {"last": 1}

    await until(restarted)


async def test_a_claim_that_read_it_before_a_restart_does_not_run_that_round_again(app, client):
    billed = bills(app)
    await client.publish("flow", subscription())
    instance = await client.start("flow")
    for payload in (1, "stop"):
        await instance.signal("tick", payload)
    engine = Engine(app, client._session.db.location, client)
    engine._in_background = list  # Upkeep would hand back a claim that it sees no task for.
    async with engine.running({}, grace=0):
        (first,) = await claims.claim_one(engine.db, engine.id, instance.id, [])
        engine.clock.observe(first.now, monotonic())
        await (await open_run(engine, first)).advance()
        (second,) = await claims.claim_one(engine.db, engine.id, instance.id, [])
        assert second.seq == first.seq
        # A claim reads the history as of its start, and the queue's row as of its lock.
        await (await open_run(engine, replace(second, row=first.row))).advance()
    assert (len(set(billed)), await instance.result(30)) == (2, {"last": 1})


async def test_a_cursor_from_before_a_restart_is_refused(app, env, launch):
    bills(app)
    instance = await launch(subscription())
    await env.run_until_idle()
    cursor = (await instance.steps(limit=1)).next_cursor
    assert [run.node for run in await instance.steps(cursor=cursor)] == ["hear"]
    await instance.signal("tick")
    await env.run_until_idle()
    with pytest.raises(InvalidInput, match="has restarted"):
        await instance.steps(cursor=cursor)
