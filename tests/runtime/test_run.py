import asyncpg
import pytest

from durable import Done, InstanceFailed, replay
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import until_waiting


async def test_a_graph_runs_through_handlers_a_wait_and_a_delay(
    app, client, db, schema, start_worker
):
    await db.execute("CREATE TABLE ledger (id serial, amount integer)")

    @app.step("shop.charge", outcomes=["paid", "declined"])
    async def charge(ctx, config: dict):
        async def book(db: asyncpg.Connection) -> int:
            insert = f"INSERT INTO {schema}.ledger (amount) VALUES ($1) RETURNING id"
            return await db.fetchval(insert, config["amount"])

        return Done("paid", {"entry": await ctx.once("book", book)})

    output = {"entry": ref("steps.charge.output.entry"), "code": ref("steps.sent.output.payload")}
    order = graph(
        [
            START,
            node("charge", "shop.charge", {"amount": ref("input.amount")}),
            node("sent", "wait", {"event": "parcel.sent", "correlation": ref("input.id")}),
            node("rest", "delay", {"for": 0.05}),
            node("done", "end", {"output": output}),
            node("lost", "end", {"status": "failed"}),
        ],
        [
            "start charge",
            "charge paid sent",
            "charge declined lost",
            "sent received rest",
            "rest done",
        ],
    )
    await client.publish("order", order)
    await start_worker()

    instance = await client.start("order", {"id": 42, "amount": 7})
    await until_waiting(instance, "sent")
    await client.emit("parcel.sent", "Z9", correlation="42")

    assert await instance.result(10) == {"entry": 1, "code": "Z9"}
    assert [(step.node, step.status) for step in await instance.steps()] == [
        (id, "completed") for id in ("start", "charge", "sent", "rest", "done")
    ]
    replayed = replay(order, await instance.history())
    assert (replayed.status, replayed.output) == ("completed", {"entry": 1, "code": "Z9"})


async def test_a_failed_inline_run_can_be_retried(app, client, start_worker):
    @app.step("flaky.call", retry={"max_attempts": 2, "backoff": [0]})
    def call(ctx):
        if ctx.attempt < 3:
            raise RuntimeError(f"attempt {ctx.attempt}")
        return ctx.attempt

    await client.publish("flaky", chain(node("call", "flaky.call")))
    with pytest.raises(InstanceFailed, match="RuntimeError: attempt 2") as failed:
        await client.run("flaky", inline=True, timeout=10)

    instance = client.instance(failed.value.instance_id)
    await instance.retry()
    await start_worker()
    assert await instance.result(10) == 3
