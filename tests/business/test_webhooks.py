import asyncio
import hashlib
import hmac
import json
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.routing import Mount

from durable import InvalidInput, UnknownHook, limits
from durable.web import Hooks
from tests.support.graphs import chain, node, ref, triggered
from tests.support.waiting import until
from tests.support.web import refusal, serving

BY_NUMBER = {"lookup": "number", "value": "payload:invoice"}
CODES = {401: "invalid_signature", 404: "unknown_hook", 413: "limit_exceeded", 422: "invalid_input"}


def hooked(output=None, **config):
    return triggered({"trigger": "webhook", **config}, output=output or ref("trigger.payload"))


def signed(hook, payload, *, id=None, age=timedelta()):
    """Return the arguments of a request as a Standard Webhooks sender makes it."""
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    id, at = id or f"msg_{uuid4()}", datetime.now(UTC) - age
    headers = {
        "Webhook-Id": id,
        "Webhook-Timestamp": str(int(at.timestamp())),
        "Webhook-Signature": Webhook(hook.secret).sign(id, at, body),
    }
    return {"url": hook.path, "content": body, "headers": headers}


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:
        yield lambda app: stack.enter_async_context(serving(app))


@pytest.fixture
async def http(client, serve, triggers):
    await triggers.engine()
    return await serve(Hooks(client))


@pytest.fixture
def publish(client):
    async def publish(graph, owner=None, **options):
        publisher = client.for_owner(owner) if owner else client
        await publisher.publish("flow", graph, **options)
        return await publisher.hooks.get("flow")

    return publish


async def test_a_signed_request_starts_an_instance_and_a_repeat_returns_it(http, publish, triggers):
    request = signed(await publish(hooked(), "acme"), {"text": "é\0"})
    answers = await asyncio.gather(*(http.post(**request) for _ in range(5)))
    (instance,) = await triggers.started()
    assert {(a.status_code, a.json()["instance"]) for a in answers} == {(202, instance.id)}
    assert sorted(a.json()["created"] for a in answers) == [False] * 4 + [True]
    assert (instance.owner, await triggers.results()) == ("acme", [{"text": "é\0"}])


async def test_a_bad_request_is_refused_and_starts_nothing(client, http, publish, triggers):
    hook, other = await publish(hooked()), await publish(hooked(), "acme")
    good = signed(hook, {"n": 1})
    requests = {
        "unsigned": (401, good | {"headers": {}}),
        "stale": (401, signed(hook, 1, age=timedelta(minutes=6))),
        "from the future": (401, signed(hook, 1, age=timedelta(minutes=-6))),
        "altered": (401, good | {"content": b'{"n": 2}'}),
        "another hook's": (401, signed(other, 1) | {"url": hook.path}),
        "garbled": (401, good | {"headers": good["headers"] | {"Webhook-Signature": b"v1,\xff"}}),
        "unknown": (404, good | {"url": f"/hooks/{'0' * 32}"}),
        "no id": (404, good | {"url": "/hooks/%00"}),
        "oversized": (413, signed(hook, "x" * limits.PAYLOAD_BYTES)),
        "not JSON": (422, signed(hook, b"a=1")),
        "not text": (422, signed(hook, b'"\xff"')),
        "not finite": (422, signed(hook, b"[1e999]")),
        "deep": (422, signed(hook, b"[" * 100_000)),
        "long id": (422, signed(hook, 1, id="x" * 600)),
    }
    for name, (status, request) in requests.items():
        assert (name, *refusal(await http.post(**request))) == (name, status, CODES[status])
    for method in ("GET", "HEAD"):
        answer = await http.request(method, **good)
        assert (answer.status_code, answer.headers["allow"]) == (405, "POST")
    assert await triggers.count() == 0
    assert (await http.post(**good)).json()["created"]
    assert await triggers.results() == [{"n": 1}]


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 5000000000\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n" + b"x" * (limits.PAYLOAD_BYTES + 1),
    ],
    ids=["declared", "streamed"],
)
async def test_an_oversized_body_is_refused_before_it_ends(rest, http, publish):
    hook = await publish(hooked())
    reader, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
    writer.write(f"POST {hook.path} HTTP/1.1\r\nHost: test\r\n".encode() + rest)
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_only_verified_requests_use_up_a_hooks_allowance(client, serve, publish, triggers):
    await triggers.engine()
    http = await serve(Hooks(client, per_minute=2))
    hook, other = await publish(hooked()), await publish(hooked(), "acme")
    requests = [{"url": hook.path}] * 3 + [signed(hook, n) for n in range(3)] + [signed(other, 3)]
    answers = [await http.post(**request) for request in requests]
    assert [answer.status_code for answer in answers] == [401, 401, 401, 202, 202, 429, 202]
    assert 0 < int(answers[5].headers["retry-after"]) <= 60
    assert await triggers.results() == [0, 1, 3]


async def test_the_app_can_be_mounted_anywhere(client, serve, publish, triggers):
    await triggers.engine()
    hook, hooks = await publish(hooked()), Hooks(client)
    http = await serve(Starlette(routes=[Mount(at, hooks) for at in ("/a/b", "/hooks", "/in")]))
    for n, url in enumerate([f"/a/b{hook.path}", hook.path, f"/in/{hook.id}"]):
        await http.post(**signed(hook, n) | {"url": url})
    assert await triggers.results() == [0, 1, 2]


@pytest.mark.parametrize("source", ["header:X-Delivery", "payload:order.id"])
async def test_the_idempotency_key_may_come_from_a_header_or_the_payload(
    source, client, http, publish, triggers
):
    hook = await publish(hooked(idempotency={"from": source}, output=ref("input.try", default=0)))
    await client.start("flow", idempotency_key="7")

    async def send(key, attempt):
        request = signed(hook, {"order": {"id": key}, "try": attempt})
        request["headers"] |= {"X-Delivery": str(key)} if key else {}
        return await http.post(**request)

    first, repeat, other, keyless = [await send(k, n) for n, k in enumerate([7, "7", 8, None], 1)]
    assert repeat.json() == first.json() | {"created": False}
    assert (other.status_code, keyless.status_code) == (202, 422)
    assert await triggers.results() == [0, 1, 3]


async def test_an_unmet_condition_is_accepted_and_starts_nothing(http, publish, triggers):
    paid = {"field": "trigger.payload.type", "op": "equals", "value": "paid"}
    answer = await http.post(**signed(await publish(hooked(condition=paid)), {"type": "ping"}))
    assert (answer.status_code, answer.json()) == (202, {"instance": None, "created": False})
    assert await triggers.count() == 0


async def test_a_lookup_finds_only_the_owners_record(http, invoices, publish, triggers):
    theirs = await invoices.add(tenant="globex", number="N1")
    await invoices.add(tenant="globex", number="N2")
    ours = await invoices.add(tenant="acme", number="N1")
    for subject, refused, found in [
        (BY_NUMBER, ["N2", "N3", None, [], "\0"], "N1"),
        ({"value": "payload:invoice"}, [theirs[1], "x", 10**30], f"00{ours[1]}"),
    ]:
        hook = await publish(hooked(subject=subject), "acme", subject_type="invoice")
        for value in refused:
            assert (await http.post(**signed(hook, {"invoice": value}))).status_code == 422
        await http.post(**signed(hook, {"invoice": found}))
    assert [i.subject for i in await triggers.started()] == [("invoice", str(ours[1]))] * 2
    await triggers.results()


async def test_the_applications_hook_starts_the_subjects_owners_definition(
    http, invoices, publish, triggers
):
    hook = await publish(hooked("shared", subject=BY_NUMBER), subject_type="invoice")
    await publish(hooked("acme's", subject=BY_NUMBER), "acme", subject_type="invoice")
    for tenant in ("acme", "globex"):
        await invoices.add(tenant=tenant, number=tenant)
        await http.post(**signed(hook, {"invoice": tenant}))
    assert [i.owner for i in await triggers.started()] == ["acme", "globex"]
    assert await triggers.results() == ["acme's", "shared"]


async def test_a_loaders_error_asks_the_sender_to_try_again(http, invoices, publish, triggers):
    await invoices.add(number="N1")
    hook = await publish(hooked("done", subject=BY_NUMBER), subject_type="invoice")
    request = signed(hook, {"invoice": "N1"})
    invoices.broken = True
    answer = await http.post(**request)
    assert (answer.status_code, "invoices are away" in answer.text) == (503, False)
    invoices.broken = False
    assert (await http.post(**request)).json()["created"]
    assert await triggers.results() == ["done"]


async def test_the_host_may_verify_some_hooks_its_own_way(app, client, http, publish, triggers):
    def sign(secret, body):
        return hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()

    @app.verifier
    async def verify(body, headers, secret, owner):
        if owner == "acme":
            return hmac.compare_digest(headers["x-signature"], sign(secret, body))
        return None

    standard, generated = await publish(hooked()), await publish(hooked(), "acme")
    own = await client.for_owner("acme").hooks.rotate_secret("flow", "the sender's own secret")
    for status, request in [
        (
            202,
            {"url": own.path, "content": b"1", "headers": {"X-Signature": sign(own.secret, b"1")}},
        ),
        (
            401,
            {"url": own.path, "content": b"2", "headers": {"X-Signature": sign(own.secret, b"1")}},
        ),
        (401, signed(generated, 3)),
        (401, {"url": standard.path, "content": b"4"}),
        (202, signed(standard, 5)),
    ]:
        assert (await http.post(**request)).status_code == status
    assert await triggers.results() == [1, 5]


async def test_the_id_and_the_secret_change_only_when_rotated(client, http, publish, triggers):
    first = await publish(hooked())
    await client.publish("flow", chain(node("a", "set")))
    assert (await http.post(**signed(first, 0))).status_code == 404
    assert await publish(hooked(idempotency={"from": "header:Webhook-Id"})) == first
    second = await client.hooks.rotate_secret("flow")
    assert (await http.post(**signed(first, 0))).status_code == 401
    third = await client.hooks.rotate_id("flow")
    assert (second.id, third.secret) == (first.id, second.secret)
    assert (await http.post(**signed(second, 0))).status_code == 404
    await http.post(**signed(third, 1))
    assert await triggers.results() == [1]
    assert third.secret not in repr(third)
    with pytest.raises(InvalidInput, match="at least 16"):
        await client.hooks.rotate_secret("flow", "short")


@pytest.mark.parametrize("owner", [None, "acme"])
async def test_an_owner_cannot_reach_a_hook_that_is_not_its_own(owner, client, publish):
    hook, theirs = await publish(hooked(), owner), client.for_owner("globex").hooks
    request = signed(hook, 1)
    for call in (theirs.get, theirs.rotate_id, theirs.rotate_secret):
        with pytest.raises(UnknownHook):
            await call("flow")
    with pytest.raises(UnknownHook):
        await theirs.receive(hook.id, request["content"], request["headers"])
    assert await publish(hooked(), owner) == hook


async def test_an_instance_joins_its_senders_trace(db, http, publish, triggers):
    hook = await publish(hooked())
    for parent in (f"00-{'a' * 32}-{'b' * 16}-01", "nonsense"):
        request = signed(hook, 1)
        request["headers"]["traceparent"] = parent
        await http.post(**request)
    assert "a" * 32 in await until(lambda: db.fetchval("SELECT trace FROM instances ORDER BY id"))
    assert await triggers.results() == [1, 1]
