import pytest

from durable import Fail, InstanceCancelled, InstanceFailed
from tests.support.graphs import chain, node

WAITS = chain(node("a", "wait", {"event": "go"}))


async def test_cancel_records_its_reason(durable, client, start_worker):
    await client.publish("k", WAITS)
    instance = await client.start("k")
    await start_worker()
    assert (await durable("cancel", instance.id, "--reason", "Out of stock")).status == 0
    with pytest.raises(InstanceCancelled, match="Out of stock"):
        await instance.result()


async def test_terminate_needs_no_worker_and_an_ended_instance_refuses_more(durable, client):
    await client.publish("k", WAITS)
    instance = await client.start("k")
    assert (await durable("cancel", instance.id, "--terminate")).status == 0
    assert (await instance.describe()).status == "cancelled"
    for arguments in (["cancel", instance.id], ["signal", instance.id, "go"]):
        outcome = await durable(*arguments)
        assert outcome.status == 1
        assert "ended (cancelled)" in outcome.err


async def test_retry_runs_the_failed_step_again(durable, client, app, start_worker):
    stock = []

    @app.step("test.take")
    async def take(ctx):
        if not stock:
            raise Fail("sold_out")
        return stock.pop()

    await client.publish("k", chain(node("a", "test.take")))
    await start_worker()
    instance = await client.start("k")
    with pytest.raises(InstanceFailed):
        await instance.result()
    stock.append("book")
    assert (await durable("retry", instance.id)).status == 0
    assert await instance.result() == "book"
