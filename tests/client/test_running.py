import asyncio
from decimal import Decimal

import pytest

from durable import App, Client, ConfigurationError, InstanceCancelled, ResultMismatch
from tests.support.graphs import chain, node, ref
from tests.support.waiting import until, until_waiting

ECHO = chain(node("s", "set"), output=ref("input"))
GATE = node("w", "wait", {"event": "go"})


async def only_instance(client):
    (found,) = await until(client.instances)
    return client.instance(found.id)


async def test_a_result_is_decoded_into_the_type_asked_for(client, start_worker):
    await client.publish("echo", ECHO)
    await start_worker()
    assert await client.run("echo", ["1.10"], returns=list[Decimal]) == [Decimal("1.10")]
    with pytest.raises(ResultMismatch, match=r"output\.0"):
        await client.run("echo", ["x"], returns=list[Decimal])


async def test_a_run_that_times_out_says_why_and_goes_on(client, start_worker):
    await client.publish("echo", ECHO)
    with pytest.raises(TimeoutError, match="No worker is running") as late:
        await client.run("echo", 7, timeout=0.01)
    await start_worker()
    assert await client.instance(late.value.instance_id).result(30) == 7


@pytest.mark.parametrize("with_worker", [False, True])
async def test_an_inline_run_stays_here_through_its_waits(app, client, start_worker, with_worker):
    app.step("t.where")(lambda ctx: "here")
    if with_worker:
        other = App()
        other.step("t.where")(lambda ctx: "in the worker")
        await start_worker(other)
    steps = node("rest", "delay", {"for": 0.05}), GATE, node("a", "t.where")
    await client.publish("flow", chain(*steps))
    running = asyncio.create_task(client.run("flow", inline=True, timeout=30))
    instance = await only_instance(client)
    await until_waiting(instance, "w")
    await instance.signal("go")
    assert await running == "here"


async def test_an_inline_run_is_picked_up_again_by_its_key(app, client, url, schema):
    calls = []
    app.step("t.a")(lambda ctx: calls.append(ctx.node))
    await client.publish("flow", chain(node("a", "t.a"), GATE, node("b", "t.a")))
    async with Client(url, app=app, schema=schema) as first:
        running = asyncio.create_task(first.run("flow", inline=True, idempotency_key="k"))
        instance = await only_instance(client)
        await until_waiting(instance)
    with pytest.raises(ConfigurationError, match="closed"):
        await running
    await instance.signal("go")
    for _ in range(2):
        await client.run("flow", inline=True, idempotency_key="k", timeout=30)
    assert calls == ["a", "b"]


@pytest.mark.parametrize("step", [GATE, node("w", "t.stuck")], ids=["parked", "running"])
async def test_an_inline_run_can_be_cancelled(app, client, step):
    began = asyncio.Event()

    @app.step("t.stuck")
    async def stuck(ctx):
        began.set()
        await asyncio.Event().wait()

    await client.publish("flow", chain(step))
    running = asyncio.create_task(client.run("flow", inline=True, timeout=30))
    instance = await only_instance(client)
    await (until_waiting(instance) if step is GATE else began.wait())
    await instance.cancel("enough")
    with pytest.raises(InstanceCancelled, match="enough"):
        await running


async def test_a_client_works_without_a_block_and_in_one_loop_after_another(
    app, client, url, schema
):
    await client.publish("echo", ECHO)
    bare = Client(url, app=app, schema=schema)

    def script():
        results = [asyncio.run(bare.run("echo", n, inline=True, timeout=30)) for n in (1, 2)]
        asyncio.run(bare.close())
        return results

    assert await asyncio.to_thread(script) == [1, 2]


async def test_a_client_refuses_a_second_running_loop(client):
    with pytest.raises(ConfigurationError, match="another thread's event loop"):
        await asyncio.to_thread(asyncio.run, client.instances())


async def test_an_inline_run_serves_a_step_type_registered_since_the_last_one(app, client):
    for key in ("t.first", "t.second"):
        app.step(key)(lambda ctx: ctx.input)
        await client.publish("flow", chain(node("a", key)))
        assert await client.run("flow", key, inline=True, timeout=30) == key
