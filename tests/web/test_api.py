import asyncio
import json
from datetime import timedelta

import pytest
from fastapi import FastAPI

from durable import Client, DurableError, Fail, replay
from durable.limits import PAYLOAD_BYTES, REQUEST_BYTES
from durable.web import create_app
from durable.web.paths import segment
from tests.support.approvals import asks, outcome_of, request_of
from tests.support.graphs import chain, node, triggered
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting
from tests.support.web import ECHO, WAITS, authenticate, caller, refusal, serving

JSON = {"content-type": "application/json"}


@pytest.fixture
async def api(client):
    web = create_app(client, authenticate=authenticate)
    async with serving(web, "/api/v1", headers=caller()) as api:
        yield api


@pytest.fixture
def post(api):
    async def post(path, headers=None, **body):
        response = await api.post(path, json=body or None, headers=headers)
        assert response.is_success, response.text
        return response.json() if response.content else None

    return post


@pytest.fixture
def get(api):
    async def get(path, **params):
        response = await api.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    return get


async def test_a_builder_drafts_validates_publishes_and_retires(app, api, get, post):
    app.step("shop.pack")(lambda ctx: None)
    broken, mended = (chain(node("a", type)) for type in ("shop.pakc", "shop.pack"))
    assert "shop.pack" in (await get("/catalogue"))["step_types"]
    assert "shop.pack" in json.dumps(await get("/catalogue/schema"))

    draft = await post("/definitions", key="order", graph=broken, name="Order")
    findings = (await get("/definitions/order/draft/findings"))["findings"]
    refused = await api.post("/definitions/order/draft/publish")
    assert [finding["node"] for finding in findings] == ["a"]
    assert (await post("/validate", graph=broken))["findings"] == findings
    assert refusal(refused) == (422, "invalid_graph")
    assert refused.json()["error"]["findings"] == findings

    stale = await api.post("/definitions/order/draft", json={"graph": mended})
    assert refusal(stale) == (409, "definition_conflict")
    draft = await post("/definitions/order/draft", graph=mended, checksum=draft["checksum"])
    await post("/definitions/order/draft/publish", checksum=draft["checksum"])
    await post("/definitions/order/versions", caller("u2"), graph=ECHO)
    versions = (await get("/definitions/order/versions"))["items"]
    assert [(v["number"], v["published_by"]) for v in versions] == [(2, "u2"), (1, "u1")]
    assert (await get("/definitions/order/diff", old=1, new=2))["nodes_removed"] == ["a"]

    assert await post("/definitions/order/retire") == {"changed": True}
    assert (await get("/definitions/order"))["status"] == "retired"
    assert [await post("/definitions/order/activate") for _ in range(2)] == [
        {"changed": True},
        {"changed": False},
    ]


async def test_a_template_is_exported_imported_resolved_and_discarded(client, get, post):
    await client.publish("order", asks("u7"))
    draft = await post("/import", template=await get("/definitions/order/export"), key="copy")
    assert [flag["value"] for flag in draft["flags"]] == ["u7"]
    assert (await post("/definitions/copy/draft/resolve", values=["u7"]))["flags"] == []
    assert await post("/definitions/copy/draft/discard") == {"changed": True}


async def test_a_draft_is_walked_and_nothing_is_started(client, post):
    await client.definitions.create("order", asks("u1"))
    walked = await post("/definitions/order/dry-run", assume={"sign": "rejected"})
    assert walked["path"] == ["start", "sign", "rejected"]
    assert len((await post("/definitions/order/explore"))["paths"]) > 1
    assert await client.instances() == []


async def test_text_in_place_of_a_graph_is_never_read_as_a_file(api, tmp_path):
    file = tmp_path / "graph.json"
    file.write_text(json.dumps(ECHO))
    calls = {"/definitions/a/versions": "graph", "/validate": "graph", "/import": "template"}
    for path, name in calls.items():
        assert refusal(await api.post(path, json={name: str(file)})) == (422, "invalid_input")


async def test_a_service_starts_signals_and_awaits_an_instance(
    client, start_worker, api, get, post
):
    await client.publish("flow", WAITS)
    await start_worker()
    id = (await post("/instances", definition="flow", input={"n": 1}))["id"]
    await until_waiting(client.instance(id))
    early = await api.get(f"/instances/{id}/result")
    assert (early.status_code, 'the event "e"' in early.json()["message"]) == (202, True)
    assert (await get(f"/instances/{id}"))["waiting_for"][0]["event"] == "e"
    assert (await get("/definitions/flow/overlay"))["w"]["waiting"] == 1

    result, _ = await asyncio.gather(
        get(f"/instances/{id}/result", wait=30),
        post(f"/instances/{id}/signal", caller("u2"), event="e", payload=[7]),
    )
    history = (await get(f"/instances/{id}/history"))["items"]
    assert result == {"output": [7]}
    assert replay(WAITS, history).output == [7]
    assert [(e["type"], e["by"]) for e in history if e.get("by")] == [
        ("started", "u1"),
        ("signalled", "u2"),
    ]
    assert "w" in [step["node"] for step in (await get(f"/instances/{id}/steps"))["items"]]
    late = await api.post(f"/instances/{id}/signal", json={"event": "e"})
    assert refusal(late) == (409, "instance_ended")
    assert refusal(await api.get(f"/instances/{id}/result?wait=61")) == (422, "invalid_input")


@pytest.mark.parametrize("part", ["steps", "history"])
async def test_a_long_instance_is_read_a_page_at_a_time(app, env, launch, api, get, part):
    app.step("shop.pack")(lambda ctx: None)
    instance = await launch(chain(*(node(f"n{n}", "shop.pack") for n in range(5))))
    await instance.result()
    path = f"/instances/{instance.id}/{part}"
    pages = [await get(path, limit=3)]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(await get(path, limit=3, cursor=cursor))
    assert [len(page["items"]) for page in pages] == [3, 3, 1]
    assert [item for page in pages for item in page["items"]] == (await get(path))["items"]
    assert refusal(await api.get(path, params={"cursor": "3"})) == (422, "invalid_input")


async def test_the_history_names_the_caller_of_each_intervention(app, client, launch, api, post):
    failures = [Fail("declined", "No funds.", {"short": 5})]

    @app.step("shop.charge")
    async def charge(ctx):
        if failures:
            raise failures.pop()

    instance = await launch(chain(node("a", "shop.charge"), node("w", "wait", {"event": "e"})))
    path = f"/instances/{instance.id}"
    await failure_of(instance)
    failed = await api.get(f"{path}/result")
    assert refusal(failed) == (409, "instance_failed")
    assert failed.json()["error"]["failure"]["details"] == {"short": 5}

    async def recorded(type, by):
        return (type, by) in [(e.type, getattr(e, "by", None)) for e in await instance.history()]

    for call, entry in {"retry": "retried", "pause": "paused", "resume": "resumed"}.items():
        await post(f"{path}/{call}", caller(call))
        await until(lambda entry=entry, call=call: recorded(entry, call))
    await post(f"{path}/cancel", caller("u3"), reason="Out of stock")
    assert (await until_cancelled(instance)).reason == "Out of stock"
    assert await recorded("cancel_requested", "u3")
    assert refusal(await api.get(f"{path}/result")) == (409, "instance_cancelled")

    instance = await client.start("flow")
    await post(f"/instances/{instance.id}/terminate", caller("u4"))
    assert await recorded("terminated", "u4")


async def test_instances_are_forked_upgraded_and_changed_by_filter(client, launch, api, get, post):
    first = await launch(WAITS)
    await until_waiting(first)
    forked = await post(f"/instances/{first.id}/fork", caller("u2"), node="w")
    fork = client.instance(forked["id"])
    await until_waiting(fork)
    later = chain(node("w", "wait", {"event": "e"}), output=2)
    await client.publish("flow", later)

    await post(f"/instances/{first.id}/upgrade", caller("u3"), version=2)
    await until(lambda: is_on(first, 2))
    assert await get(f"/instances/{first.id}/graph") == later
    upgraded = await post("/bulk/upgrade", caller("u4"), definition="flow", version=1, to=2)
    assert upgraded["done"] + upgraded["requested"] == 1
    await until(lambda: is_on(fork, 2))

    assert refusal(await api.post("/bulk/cancel", json={"reason": "All."}))[0] == 422
    assert (await post("/bulk/cancel", caller("u5"), definition="flow"))["done"] == 2
    for instance, users in [(first, {"u3", "u5"}), (fork, {"u2", "u4", "u5"})]:
        await until_cancelled(instance)
        assert {getattr(event, "by", None) for event in await instance.history()} == {None, *users}


async def is_on(instance, version):
    return (await instance.describe()).version == version


async def test_an_approval_is_listed_for_and_decided_as_the_caller(client, launch, api, get, post):
    instance = await launch(asks("u2"))
    request = await request_of(client, instance)
    decide = f"/approvals/{request.id}/decide"

    assert (await get("/approvals"))["items"] == []
    assert refusal(await api.get("/approvals?user=u2")) == (422, "invalid_input")
    assert refusal(await api.post(decide, json={"approve": True})) == (403, "not_an_approver")
    for body in ({"approve": True, "user": "u2"}, {"approve": "false"}):
        assert refusal(await api.post(decide, json=body)) == (422, "invalid_input")

    inbox = await api.get("/approvals", headers=caller("u2"))
    assert [each["id"] for each in inbox.json()["items"]] == [request.id]
    decided = await post(decide, caller("u2"), approve=False, comment="No.")
    assert [(d["user"], d["comment"]) for d in decided["decisions"]] == [("u2", "No.")]
    assert await outcome_of(instance) == "rejected"

    other = await request_of(client, await client.start("flow"))
    await post(f"/approvals/{other.id}/cancel", reason="A mistake.")
    assert (await get(f"/approvals/{other.id}"))["trail"][-1]["user"] == "u1"


async def test_events_start_instances_for_their_sender(client, start_worker, get, post):
    await client.publish("flow", triggered({"trigger": "event", "event": "paid"}))
    await start_worker()
    key = {"idempotency-key": "k"}
    assert [await post("/events", key, event="paid") for _ in range(2)] == [{"new": 1}, {"new": 0}]
    batch = [{"event": "paid", "idempotency_key": key} for key in ("k", "l")]
    assert await post("/bulk/emit", events=batch) == {"new": 1}

    async def both():
        found = await client.instances()
        return len(found) == 2 and found

    for started in await until(both):
        assert (await get(f"/instances/{started.id}"))["started_by"] == "u1"


async def test_an_idempotency_key_is_the_clients_own_or_else_refused(client, api, post):
    await client.publish("flow", ECHO)
    key = {"idempotency-key": "clé".encode()}
    first = await client.start("flow", {"n": 1}, idempotency_key="clé")
    assert await post("/instances", key, definition="flow", input={"n": 1}) == {"id": first.id}

    other = await api.post("/instances", json={"definition": "flow"}, headers=key)
    many = await api.post("/bulk/start", json={"definition": "flow", "inputs": [{}]}, headers=key)
    assert refusal(other) == (409, "idempotency_conflict")
    assert refusal(many) == (422, "invalid_input")
    assert len(await client.instances()) == 1


async def test_a_start_can_be_put_off(client, get, post):
    await client.publish("flow", ECHO)
    for terms in ({"delay": 3600}, {"delay": "1h"}, {"not_before": "2999-01-01T00:00:00Z"}):
        id = (await post("/instances", definition="flow", **terms))["id"]
        assert "due to start" in (await get(f"/instances/{id}"))["why"]


async def test_a_cursor_pages_through_a_search(client, get, post):
    await client.publish("flow", ECHO)
    await client.publish("other", ECHO)
    await client.start("other")
    ids = (await post("/bulk/start", definition="flow", inputs=[{}] * 5))["ids"]
    pages = [await get("/instances", definition="flow", limit=2)]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(await get("/instances", definition="flow", limit=2, cursor=cursor))
    assert [len(page["items"]) for page in pages] == [2, 2, 1]
    assert sorted(item["id"] for page in pages for item in page["items"]) == sorted(ids)


async def test_any_key_has_an_address(get, post):
    keys = ["a/b", "a/draft", "a%2Fb", "/", "50% é?#&+", ".", "..", "~..", "a\nb", "import"]
    for key in keys:
        await post(f"/definitions/{segment(key)}/versions", graph=ECHO)
        assert (await get(f"/definitions/{segment(key)}"))["key"] == key
    assert sorted(each["key"] for each in (await get("/definitions"))["items"]) == sorted(keys)


async def test_a_payload_fares_exactly_as_it_does_with_the_client(client, start_worker, api, get):
    await client.publish("flow", ECHO)
    await start_worker()
    nested = ["[" * depth + "]" * depth for depth in (63, 64, 300)]
    numbers = ["9" * 3_999, "9" * 4_100, "0.1", "-0.0", "1.0", "1e999", "NaN", "-Infinity"]
    texts = [r'"a\u0000b"', r'"\ud800"', r'{"\udfff": 1}', r'"\ud83d\ude00"']
    for text in [*nested, *numbers, *texts, f'"{"x" * PAYLOAD_BYTES}"']:
        body = f'{{"definition": "flow", "input": {{"v": {text}}}}}'
        response = await api.post("/instances", content=body, headers=JSON)
        try:
            expected = await client.run("flow", json.loads(body)["input"], timeout=30)
        except DurableError as error:
            assert (response.status_code, response.json()["error"]["message"]) == (422, str(error))  # noqa: PT017
        else:
            path = f"/instances/{response.json()['id']}"
            assert repr((await get(f"{path}/result", wait=30))["output"]) == repr(expected)
            assert repr((await get(path))["input"]) == repr(expected)
            assert repr((await get(f"{path}/history"))["items"][0]["input"]) == repr(expected)


async def test_every_mistake_is_told_in_one_format(api):
    bodies = {
        "{": "line 1, column 2",
        '{"definition": "a", "definition": "b"}': "duplicate",
        '{"definition": "a", "inptu": 1}': "body.inptu",
        '{"definition": "a", "by": "u2"}': "body.by",
        '{"definition": "a", "priority": "1"}': "body.priority",
        '{"definition": "a", "\\ud800": 1}': "body",
        '{"definition": "a", "delay": 1, "not_before": "2999-01-01T00:00:00Z"}': "not both",
        "[" * 100_000: "64 levels",
        "9" * 5_000: "digits",
        b"\xff": "UTF-8",
        "": "required",
    }
    for body, words in bodies.items():
        response = await api.post("/instances", content=body, headers=JSON)
        assert refusal(response)[0] == 422
        assert words in response.json()["error"]["message"]

    misspelt = await api.get("/instances?statsu=failed")
    assert 'Did you mean "status"' in misspelt.json()["error"]["message"]
    assert refusal(await api.get("/instances?status=failed&status=running"))[0] == 422
    assert refusal(await api.get("/instances/7")) == (404, "unknown_instance")
    assert refusal(await api.get("/nothing")) == (404, "not_found")
    assert refusal(await api.get("/instances/7/cancel")) == (405, "method_not_allowed")
    assert refusal(await api.post("/instances", content="{}")) == (415, "unsupported_media_type")


@pytest.mark.parametrize("declared", [True, False])
async def test_a_body_past_the_limit_is_refused_before_its_end(api, declared):
    reader, writer = await asyncio.open_connection(api.base_url.host, api.base_url.port)
    size = f"content-length: {10**12}" if declared else "transfer-encoding: chunked"
    head = ["POST /api/v1/events HTTP/1.1", "host: localhost", "x-user: u1", size, "", ""]
    writer.write("\r\n".join(head).encode())
    if not declared:
        writer.write(b"%x\r\n" % 10**12 + b" " * (REQUEST_BYTES + 1))
    answer = await reader.readuntil(b"}}")
    writer.close()
    assert answer.startswith(b"HTTP/1.1 413")
    assert b"16 MiB" in answer


async def test_a_traceparent_makes_the_instance_part_of_the_callers_trace(client, db, post):
    await client.publish("flow", WAITS)
    trace = "ab" * 16
    header = {"traceparent": f"00-{trace}-{'cd' * 8}-01"}
    id = (await post("/instances", header, definition="flow"))["id"]
    await post(f"/instances/{id}/signal", header, event="e")
    assert trace in await db.fetchval("SELECT trace FROM instances")
    assert trace in await db.fetchval("SELECT trace FROM events")
    await post("/instances", {"traceparent": "nonsense"}, definition="flow")


async def test_a_rotated_hook_has_a_new_address_and_secret(client, get, post):
    await client.publish("flow", triggered({"trigger": "webhook"}))
    first = await get("/definitions/flow/hook")
    await post("/definitions/flow/hook/rotate-id")
    last = await post("/definitions/flow/hook/rotate-secret", secret="s" * 20)
    assert first["path"] != last["path"] == (await client.hooks.get("flow")).path
    assert last["secret"] == "s" * 20


async def test_an_operator_is_told_what_is_wrong_and_prunes(client, get, post, skip_time):
    await client.publish("flow", WAITS)
    await (await client.start("flow")).terminate()
    live = await client.start("flow")
    await skip_time(timedelta(days=2))

    assert (await get("/doctor"))["ok"] is False
    await post("/prune", older_than={"cancelled": "1d"}, dry_run=True)
    assert len(await client.instances()) == 2
    await post("/prune", older_than="1d")
    assert [each.id for each in await client.instances()] == [live.id]


async def test_a_fault_of_the_server_is_logged_and_not_told(url, schema, caplog):
    async with (
        Client(url, schema=schema) as unmigrated,
        serving(create_app(unmigrated, authenticate=authenticate)) as http,
    ):
        for path in ("/api/v1/instances", "/api/v1/doctor"):
            response = await http.get(path, headers=caller(owner="acme"))
            assert refusal(response) == (503, "schema_mismatch")
            assert schema not in response.text
    assert schema in caplog.text


async def test_a_sender_that_leaves_in_mid_body_is_no_fault_of_the_servers(client, caplog):
    messages = iter([{"type": "http.request", "body": b"{", "more_body": True}])
    sent = []

    async def receive():
        return next(messages, {"type": "http.disconnect"})

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/api/v1/instances", "query_string": b""}
    web = create_app(client, authenticate=authenticate)
    await web(scope | {"headers": [(b"x-user", b"u1")]}, receive, send)
    assert sent[0]["status"] == 400
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


async def test_a_host_under_a_prefix_with_api_in_it_keeps_pages_and_json_apart(client):
    host = FastAPI()
    host.mount("/api/flows", create_app(client, authenticate=authenticate))
    async with serving(host, "/api/flows", headers={"accept": "text/html"}) as http:
        assert (await http.get("/instances")).headers["content-type"].startswith("text/html")
        assert refusal(await http.get("/api/v1/instances")) == (401, "unauthenticated")


async def test_a_hosts_own_limit_on_bodies_has_our_code(client):
    async def body():
        yield b" " * 200

    host = FastAPI(max_body_size=100)
    host.mount("/flows", create_app(client, authenticate=authenticate))
    async with serving(host, "/flows/api/v1", headers=caller() | JSON) as api:
        assert refusal(await api.post("/instances", content=body())) == (413, "limit_exceeded")
