import logging
from base64 import b64encode
from datetime import timedelta

import pytest
from standardwebhooks import Webhook

from durable import App, ConfigurationError
from tests.support.graphs import START, graph, node, ref
from tests.support.receiver import Receiver
from tests.support.waiting import until

KEY = b64encode(b"0123456789abcdef0123456789abcdef").decode()
SECRET = f"whsec_{KEY}"
PATH = "/hook?token=t0ken"
EMPTY = "SELECT count(*) = 0 FROM outbox"


def sends(endpoint="erp"):
    config = {"endpoint": endpoint, "event": "order.paid", "payload": ref("input")}
    done = node("done", "end", {"output": ref("steps.send.output")})
    return graph([START, node("send", "webhook", config), done], ["start send", "send queued done"])


@pytest.fixture
async def erp(app, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    async with Receiver() as receiver:
        app.endpoint("erp", f"http://{receiver.address}{PATH}", SECRET)
        yield receiver


async def test_the_standard_package_verifies_what_is_sent(erp, client, start_worker, db, skip_time):
    await skip_time(timedelta(days=3))
    await client.publish("flow", sends())
    await start_worker()
    instance = await client.for_owner("acme").start("flow", {"note": "Grüße\0"})
    (request,) = await until(lambda: erp.requests)

    body = Webhook(SECRET).verify(request.body, request.headers)
    assert body == {
        "type": "order.paid",
        "timestamp": body["timestamp"],
        "owner": "acme",
        "subject": None,
        "instance_id": instance.id,
        "data": {"note": "Grüße\0"},
    }
    assert await instance.result(30) == {"delivery": request.headers["webhook-id"]}
    await until(lambda: db.fetchval(EMPTY))


async def test_it_is_retried_under_one_id_and_no_secret_is_told(erp, launch, db, env, caplog):
    caplog.set_level(logging.INFO)
    erp.replies[PATH] = [
        b"HTTP/1.1 307 Moved\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n",
        b"HTTP/1.1 500 t0ken\r\ncontent-length: 5\r\n\r\nt0ken",
        b"no such token as t0ken\r\n\r\n",
    ]
    instance, errors = await launch(sends(), 1), []
    for backoff in (0, 1, 2):
        await env.advance(backoff)
        errors.append(await db.fetchval("SELECT last_error FROM outbox"))
    await env.advance(4)
    assert await db.fetchval(EMPTY)

    assert [request.path for request in erp.requests] == [PATH] * 4
    assert len({(request.headers["webhook-id"], request.body) for request in erp.requests}) == 1
    assert "307. Redirects are not followed" in errors[0]
    told = f"{caplog.text} {errors} {await instance.history()}"
    assert [secret for secret in ("t0ken", KEY) if secret in told] == []


async def test_a_reply_with_no_end_is_not_read(erp, launch, db):
    erp.replies[PATH] = [
        b"HTTP/1.1 200 OK\r\ncontent-length: 1000000000000\r\n\r\n" + b"x" * 99_999
    ]
    await (await launch(sends(), 1)).result(30)
    await until(lambda: db.fetchval(EMPTY), seconds=20)
    assert len(erp.requests) == 1


async def test_an_endpoint_that_hangs_holds_up_no_other(erp, app, launch, db):
    app.endpoint("crm", f"http://{erp.address}/crm", SECRET)
    erp.replies[PATH] = [b""] * 300
    instance = await launch(sends(), 1)
    await instance.result(30)
    await db.execute(
        "INSERT INTO outbox (instance_id, topic, payload)"
        " SELECT instance_id, topic, payload FROM outbox, generate_series(1, 250)"
    )
    await launch(sends("crm"), 2)

    await until(lambda: erp.at("/crm"), seconds=20)
    await db.execute("DELETE FROM outbox")
    erp.replies.clear()
    erp.hang_up()


async def test_a_worker_without_the_endpoint_leaves_the_step_for_later(erp, client, start_worker):
    await client.publish("flow", sends())
    await start_worker(App())
    instance = await client.start("flow", 1)

    async def first_error():
        return next((step.error for step in await instance.steps() if step.error), None)

    assert (await until(first_error)).code == "adapter_missing"


async def test_a_bad_endpoint_is_refused_without_quoting_it(app):
    for url, secret in [
        ("ftp://127.0.0.1/t0ken", SECRET),
        ("127.0.0.1/t0ken", SECRET),
        ("http://127.0.0.1:t0ken/", SECRET),
        ("http://127.0.0.1/t0ken\n", SECRET),
        (None, SECRET),
        ("http://127.0.0.1/", "my t0ken!"),
        ("http://127.0.0.1/", "t0ken"),
        ("http://127.0.0.1/", "whsec_"),
        ("http://127.0.0.1/", None),
    ]:
        with pytest.raises(ConfigurationError, match='the endpoint "erp"') as refused:
            app.endpoint("erp", url, secret)
        assert "t0ken" not in str(refused.value)


@pytest.mark.parametrize(
    "heard",
    [
        ["/near"],
        pytest.param(["/near", "/far"], marks=pytest.mark.durable(remote_webhooks=True)),
    ],
)
async def test_the_test_kit_sends_beyond_loopback_only_if_asked(erp, app, env, launch, heard):
    # The address 0.0.0.0 is not loopback, and still reaches the receiver.
    app.endpoint("near", f"http://{erp.address}/near", SECRET)
    app.endpoint("far", f"http://{erp.address.replace('127.0.0.1', '0.0.0.0')}/far", SECRET)
    for endpoint in ("near", "far"):
        await env.assert_status(await launch(sends(endpoint)), "completed")
    assert [request.path for request in erp.requests] == heard
