import pytest

from durable import Fail, InstanceCancelled, InstanceFailed
from tests.support.graphs import chain, node
from tests.support.waiting import until_waiting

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
    assert (await durable("terminate", instance.id)).status == 0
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


async def test_pause_and_resume_say_whether_they_changed_anything(durable, client):
    await client.publish("k", WAITS)
    instance = await client.start("k")
    for command, status in [("pause", "paused"), ("resume", "running")]:
        answers = [(await durable(command, instance.id, "--json")).json for _ in range(2)]
        assert [answer["changed"] for answer in answers] == [True, False]
        assert (await instance.describe()).status == status


async def test_fork_prints_the_new_id_and_upgrade_moves_an_instance(durable, client):
    await client.publish("k", WAITS)
    instance = await client.start("k")
    await client.publish("k", chain(node("b", "wait", {"event": "go"})))
    fork = (await durable("fork", instance.id, "a", "--version", "v2")).out.strip()
    shown = " ".join((await durable("show", fork)).out.split())
    assert ("k v2" in shown, f"Forked from {instance.id}" in shown) == (True, True)
    assert "is now on version 2" in (await durable("upgrade", instance.id, "--version", 2)).out
    assert "Publish it" in (await durable("upgrade", instance.id, "--version", "draft")).err


async def test_filters_stand_in_for_an_id(durable, client, db, start_worker):
    await client.publish("k", WAITS)
    parked = await client.start("k")
    await start_worker()
    await until_waiting(parked)
    await client.start("k", delay="1h")
    await client.publish("k", chain(node("b", "wait", {"event": "go"})))
    outcome = await durable("upgrade", "--definition", "k", "--version", 2)
    assert (outcome.status, outcome.out) == (1, "Upgraded 1, 1 refused.\n")
    assert f'{parked.id} cannot move to version 2. They part at node "a"' in outcome.err
    for arguments, words in [
        (["cancel"], "no filter"),
        (["retry", parked.id, "--definition", "k"], "one or the other"),
        (["cancel", "--since", "yesterday"], "--since is an instant"),
    ]:
        assert words in (await durable(*arguments)).err
    assert (await durable("retry", "--definition", "k")).out == "Retried 0.\n"
    assert (await durable("cancel", "--until", "2001-01-01", "--json")).json["done"] == 0
    assert (await durable("cancel", "--since", "2001-01-01", "--json")).json["done"] == 2


@pytest.mark.parametrize("delay", ["2h", "2999-01-01T09:00+02:00"])
async def test_start_takes_a_delay(durable, client, delay):
    await client.publish("k", WAITS)
    instance = client.instance((await durable("start", "k", "--delay", delay)).out.strip())
    assert "due to start at" in (await instance.describe()).why
