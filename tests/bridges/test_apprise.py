import logging

import pytest

from durable.bridges.apprise import apprise_notifier
from tests.support.approvals import users
from tests.support.graphs import chain, node, ref
from tests.support.receiver import Receiver
from tests.support.waiting import failure_of

CONFIG = {"notification": "late", "recipients": users("u1", "u2", "u3"), "data": ref("input")}
FLOW = chain(node("tell", "notify", CONFIG), retry={"max_attempts": 2, "backoff": [0.01]})


@pytest.fixture
async def chat(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    async with Receiver() as receiver:
        yield receiver


def said(chat):
    return sorted((r.path, r.json["title"], r.json["message"]) for r in chat.requests)


async def test_each_address_hears_once(app, chat, launch, caplog):
    own, shared = (f"json://{chat.address}/{path}" for path in ("own", "shared"))
    app.notifier(apprise_notifier({"u1": [own, shared], "u2": shared}))
    await (await launch(FLOW, {"title": "Late", "body": "Pay <b>now</b>"})).result(30)

    assert said(chat) == [(path, "Late", "Pay <b>now</b>") for path in ("/own", "/shared")]
    assert "'u3' has no address" in caplog.text


async def test_data_with_no_text_is_sent_under_the_notifications_name(app, chat, launch):
    app.notifier(apprise_notifier({"u1": f"json://{chat.address}/u1"}))
    for data in (None, {"days": 3}):
        await (await launch(FLOW, data)).result(30)
    assert said(chat) == [("/u1", "late", "late"), ("/u1", "late", '{\n  "days": 3\n}')]


async def test_a_service_that_fails_is_tried_again(app, chat, client, start_worker):
    async def addresses(user, owner):
        return f"json://{chat.address}/{owner}" if user == "u1" else None

    app.notifier(apprise_notifier(addresses, compose=lambda n: ("Hello", f"{n.data} days")))
    chat.replies["/acme"] = [b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n"]
    await client.publish("flow", FLOW)
    await start_worker()
    await client.for_owner("acme").run("flow", 3, timeout=30)
    assert said(chat) == [("/acme", "Hello", "3 days")] * 2


async def test_an_address_that_cannot_be_read_is_not_quoted(app, launch, caplog):
    caplog.set_level(logging.INFO)
    app.notifier(apprise_notifier({"u1": "nosuchservice://u1:Pa55w0rd9x@127.0.0.1"}))
    failure = await failure_of(await launch(FLOW))
    assert failure.code == "invalid_address"
    assert "Pa55w0rd9x" not in f"{failure} {caplog.text}"


async def test_an_address_that_cannot_be_read_holds_up_only_its_own_user(app, chat, launch, caplog):
    good, bad = f"json://{chat.address}/", "nosuchservice://127.0.0.1"
    addresses = {"u1": bad, "u2": [bad, good + "u2"], "u3": good + "u3"}
    app.notifier(apprise_notifier(addresses))
    instance = await launch(FLOW)
    assert '"u1"' in (await failure_of(instance)).message
    assert [path for path, *_ in said(chat)] == ["/u2", "/u3"]
    assert "one address of the user 'u2'" in caplog.text

    addresses["u1"] = good + "u1"
    await instance.retry()
    assert await instance.result(30) == {"recipients": 3}
    assert [path for path, *_ in said(chat)] == ["/u1", "/u2", "/u3"]
