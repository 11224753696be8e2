from datetime import timedelta

import pytest

from durable import App, Client, ConfigurationError, Fail, InvalidInput
from durable_worker import Worker
from tests.support.graphs import chain, node
from tests.support.waiting import failure_of, until, until_waiting

WAITS = chain(node("go", "wait", {"event": "go"}))


async def test_listeners_hear_each_occasion_after_its_commit(app, client, launch):
    heard = {}

    async def listener(event):
        heard[event.name] = event, (await client.instance(event.instance_id).describe()).status

    for name in ("instance.started", "step.completed", "step.failed", "instance.failed"):
        app.on(name)(listener)
    app.step("t.ok")(lambda: {"n": 1})

    @app.step("t.no")
    async def no():
        raise Fail("declined")

    instance = await launch(chain(node("a", "t.ok"), node("b", "t.no")))
    await failure_of(instance)
    await until(lambda: len(heard) == 4)

    assert heard["step.completed"][0].data == {"outcome": "next", "output": {"n": 1}}
    event, status = heard["instance.failed"]
    assert (event.definition, event.node, status) == ("flow", "b", "failed")
    assert event.data["failure"]["code"] == "declined"


async def test_a_listener_that_raises_is_called_again_with_the_same_id(app, launch, db, env):
    ids = []
    app.on("instance.started")(lambda event: ids.append(event.id) or 1 / (len(ids) - 1))
    await launch(WAITS)
    await env.advance("1s")
    assert await db.fetchval("SELECT count(*) FROM outbox") == 0
    assert ids == [ids[0]] * 2


async def test_a_terminate_by_a_client_with_no_app_is_heard(app, launch, url, schema):
    heard = []
    app.on("instance.cancelled")(heard.append)
    instance = await launch(WAITS)
    await until_waiting(instance)
    async with Client(url, schema=schema) as plain:
        await plain.instance(instance.id).terminate()
    assert [event.data["reason"] for event in await until(lambda: heard)] == ["terminated"]


async def test_nothing_is_written_when_no_one_listens(launch, db):
    instance = await launch(WAITS)
    await until_waiting(instance)
    await instance.terminate()
    assert await db.fetchval("SELECT count(*) FROM outbox") == 0


async def test_an_unknown_event_is_refused_with_the_nearest(app):
    with pytest.raises(ConfigurationError, match=r'Did you mean "instance\.completed"'):
        app.on("instance.complete")


@pytest.fixture
async def heard_once(client, url, schema, skip_time):
    """An app whose only worker stopped long ago, and what it has heard."""
    listening, heard = App(), []
    listening.on("instance.cancelled")(heard.append)
    await client.publish("flow", WAITS)
    async with Worker(listening, url, schema=schema):
        pass
    await skip_time(timedelta(days=90))
    await (await client.start("flow")).terminate()
    return listening, heard


async def test_a_listener_that_was_only_down_hears_all_and_cannot_be_unsubscribed(
    client, heard_once, start_worker, skip_time, db, monkeypatch
):
    listening, heard = heard_once
    monkeypatch.setattr("durable.store.outbox.RENEW_SECONDS", 0)
    await start_worker(listening)
    await until(lambda: heard)
    await skip_time(timedelta(hours=1))
    await until(lambda: db.fetchval("SELECT renewed_at > now() + '90d 30min' FROM subscriptions"))
    with pytest.raises(InvalidInput, match="within the last minute"):
        await client.unsubscribe("instance.cancelled")


async def test_the_doctors_remedy_for_a_removed_listener_frees_its_instances(client, heard_once):
    remedies = {it.code: it.remedy for it in (await client.doctor(patience=0)).findings}
    assert "durable unsubscribe" in remedies["uncarried_messages"]
    assert (await client.prune(0)).held_back == 1
    with pytest.raises(InvalidInput, match=r'Did you mean "instance\.cancelled"'):
        await client.unsubscribe("instance.canceled")

    assert await client.unsubscribe("instance.cancelled") == 1
    await (await client.start("flow")).terminate()
    assert (await client.prune(0)).cancelled == 2
