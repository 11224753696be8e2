import asyncio
from contextlib import suppress
from datetime import datetime

import pytest

from durable import (
    Client,
    DurableError,
    IdempotencyConflict,
    InvalidGraph,
    InvalidInput,
    UnknownDefinition,
    UnknownInstance,
)
from durable_worker import Worker
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import until, until_waiting


def taking(kind):
    """A graph with one required input, which returns its type."""
    inputs = [{"name": "n", "type": kind, "required": True}]
    nodes = [node("start", "trigger", {"inputs": inputs}), node("z", "end", {"output": kind})]
    return graph(nodes, ["start z"])


async def test_publishing_an_unchanged_graph_makes_no_version(client):
    same = await asyncio.gather(*(client.publish("flow", taking("integer")) for _ in range(4)))
    assert sorted((v.number, v.created) for v in same) == [(1, False)] * 3 + [(1, True)]
    flows = [chain(node("s", "set", {"n": n})) for n in range(4)]
    versions = await asyncio.gather(*(client.publish("flow", flow) for flow in flows))
    assert sorted(version.number for version in versions) == [2, 3, 4, 5]


async def test_a_live_instance_stays_on_its_version(launch):
    old, new = [await launch(chain(node("w", "wait", {"event": "go"}), output=n)) for n in (1, 2)]
    for instance, number in [(old, 1), (new, 2)]:
        await instance.signal("go")
        assert await instance.result(30) == (await instance.describe()).version == number


async def test_a_start_that_races_a_publish_lands_on_a_version_that_takes_its_input(
    client, url, schema
):
    async def publish():
        async with Client(url, schema=schema) as other:
            for kind in ["string", "integer"] * 10:
                await other.publish("flow", taking(kind))

    await client.publish("flow", taking("integer"))
    await client.start("flow", {"n": 1})
    publishing = asyncio.create_task(publish())
    while not publishing.done():
        with suppress(InvalidInput):
            await client.start("flow", {"n": 1})
    await publishing
    assert {found.version % 2 for found in await client.instances(limit=1000)} == {1}


async def test_a_key_names_one_instance_and_a_refused_start_leaves_it_free(client):
    await client.publish("flow", taking("integer"))
    with pytest.raises(InvalidInput, match=r'Cannot start "flow".*\bn\b'):
        await client.start("flow", {"n": "x"}, idempotency_key="k")
    starts = [client.start("flow", {"n": 1}, idempotency_key="k") for _ in range(8)]
    (first,) = set(await asyncio.gather(*starts))
    with pytest.raises(IdempotencyConflict, match=first.id):
        await client.start("flow", {"n": 2}, idempotency_key="k")
    await client.publish("flow", taking("string"))
    assert await client.start("flow", {"n": 1}, idempotency_key="k") == first
    assert len(await client.instances()) == 1


async def test_a_refused_call_names_its_cause_and_stores_nothing(client, db):
    await client.publish("order", taking("integer"))
    nobody, good = client.instance("0" * 32), {"n": 1}
    for call, error, message in [
        (client.publish("bad", graph([START], [])), InvalidGraph, "end"),
        (client.publish("bad", chain(node("a", "t.absent"))), InvalidGraph, "t.absent"),
        (client.publish("", taking("string")), InvalidInput, "key"),
        (client.start("ordre", good), UnknownDefinition, 'Did you mean "order".*publish'),
        (client.start("order"), InvalidInput, "required"),
        (client.start("order", {"n": float("nan")}), InvalidInput, "input.n is nan"),
        (client.start("order", good, priority=2**31), InvalidInput, "priority"),
        (client.start("order", good, idempotency_key="k" * 513), InvalidInput, "limit is 512"),
        (client.start("order", good, conn="db"), InvalidInput, "asyncpg connection"),
        (client.start_many("order", [good, {}]), InvalidInput, r"inputs\[1\]"),
        (client.start_many("order", None), InvalidInput, "list of inputs"),
        (client.run("order", good, timeout="soon"), InvalidInput, "timeout"),
        (client.run("order", good, returns=Client), DurableError, "cannot be read from JSON"),
        (client.emit("e", correlation=True), InvalidInput, "correlation"),
        (client.emit_many([{"event": "e"}, {"evnt": "e"}]), InvalidInput, r"events\[1\].*event"),
        (client.emit_many({"event": "e"}), InvalidInput, "list of events"),
        (client.instances(status="faild"), InvalidInput, 'Did you mean "failed"'),
        (client.instances(cursor="2"), InvalidInput, "next_cursor"),
        (nobody.signal("e"), UnknownInstance, nobody.id),
        *(
            (getattr(nobody, call)(), UnknownInstance, nobody.id)
            for call in ("result", "describe", "steps", "cancel", "terminate", "retry")
        ),
    ]:
        with pytest.raises(error, match=message):
            await call
    assert await client.start_many("order", []) == []
    tables = ("definitions", "versions", "instances", "queue", "events")
    assert [await db.fetchval(f"SELECT count(*) FROM {t}") for t in tables] == [1, 1, 0, 0, 0]


async def test_calls_on_a_connection_commit_or_roll_back_with_it(client, db, start_worker):
    waits = [node(id, "wait", {"event": id, "correlation": 1}) for id in "ab"]
    output = [ref(f"steps.{id}.output.payload") for id in "ab"]
    await client.publish("flow", chain(*waits, output=output))
    await start_worker()
    for ending in ("ROLLBACK", "COMMIT"):
        await db.execute("BEGIN")
        instance = await client.start("flow", ending, idempotency_key="k", conn=db)
        await client.emit("a", ending, correlation=1, idempotency_key="k", conn=db)
        await instance.signal("b", ending, conn=db)
        assert await client.instances() == []
        await db.execute(ending)
    assert await instance.result(30) == ["COMMIT"] * 2
    assert await db.fetchval("SELECT count(*) FROM events") == 2


async def test_work_goes_by_priority_and_then_started_before_new(
    app, client, db, url, schema, start_worker
):
    order = []
    app.step("t.a")(lambda ctx: order.append(ctx.input))
    await client.publish("new", chain(node("a", "t.a")))
    await client.publish("old", chain(node("w", "wait", {"event": "go"}), node("a", "t.a")))
    old = await client.start("old", "started")
    async with Worker(app, url, schema=schema):
        await until_waiting(old)
    others = [await client.start("new", p, priority=p) for p in (-1, 0, 1)]
    await old.signal("go")
    await start_worker(roles=["timers"])
    await until(lambda: db.fetchval("SELECT bool_and(ready_at IS NOT NULL) FROM queue"))
    await start_worker(concurrency=1)
    for instance in [old, *others]:
        await instance.result(30)
    assert order == [1, "started", 0, -1]


async def test_an_instant_past_the_calendars_end_is_refused(client):
    await client.publish("flow", chain(output=1))
    beyond = datetime.fromisoformat("9999-12-31T23:59:59-23:00")
    for call in (client.start("flow", delay=beyond), client.instances(since=beyond)):
        with pytest.raises(InvalidInput, match="outside the years"):
            await call
