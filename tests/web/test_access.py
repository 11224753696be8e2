"""Routes are found by asking the app, so a new one is covered as soon as it is added."""

import re

import pytest
from fastapi import FastAPI, HTTPException
from fastapi.routing import iter_route_contexts

from durable import Client, ConfigurationError
from durable.web import Caller, create_app
from durable_worker import Worker
from tests.support.dumps import dump
from tests.support.waiting import until_waiting
from tests.support.web import ECHO, SECRET, authenticate, caller, furnish, refusal, serving

TEMPLATE = {"definition": {"key": "imported"}, "graph": ECHO}
# A body that each call accepts, where it needs one.
BODIES = {
    "cancel_many": {"status": "waiting"},
    "create_definition": {"key": "new", "graph": ECHO},
    "decide_approval": {"approve": True},
    "emit_event": {"event": "e"},
    "emit_many": {"events": [{"event": "e"}]},
    "fork_instance": {"node": "sign"},
    "import_template": {"template": TEMPLATE},
    "prune": {"older_than": "1s"},
    "publish_graph": {"graph": ECHO},
    "resolve_flags": {"values": []},
    "retry_many": {"status": "failed"},
    "save_draft": {"graph": ECHO},
    "signal_instance": {"event": "e"},
    "start_instance": {"definition": SECRET},
    "start_many": {"definition": SECRET, "inputs": [{}]},
    "touch_subject": {"subject": ["invoice", 1]},
    "upgrade_instance": {"version": 1},
    "upgrade_many": {"definition": SECRET, "to": 1},
    "validate_graph": {"graph": ECHO},
}


@pytest.fixture
def web(client):
    return create_app(client, authenticate=authenticate)


@pytest.fixture
async def http(web):
    async with serving(web) as http:
        yield http


@pytest.fixture
def routes(web):
    found = [
        (method, route.path_format, route.name)
        for route in iter_route_contexts(web.routes)
        for method in route.methods or ["GET"]
    ]
    assert len(found) > 40
    return found


@pytest.fixture
async def acme(url, schema, app, client):
    """Its worker has gone, so whatever changes afterwards is a request's doing."""
    async with Worker(app, url, schema=schema, grace=0):
        belongings = await furnish(client.for_owner("acme"))
        await until_waiting(client.instance(belongings.instance))
    return belongings


def anywhere(path):
    return re.sub(r"\{\w+\}", "x", path)


def of_the_api(routes):
    return [route for route in routes if route[1].startswith("/api/")]


async def test_every_route_refuses_a_caller_with_no_credentials(http, routes):
    for method, path, _ in [*routes, ("GET", "/docs", ""), ("PUT", "/nowhere", "")]:
        response = await http.request(method, anywhere(path))
        assert refusal(response) == (401, "unauthenticated"), path
        assert (await http.head(anywhere(path))).status_code == 401


async def test_a_reader_can_change_nothing_nor_read_a_hooks_secret(http, routes, acme):
    reader = caller(owner="acme", reader=True)
    changes = [path for method, path, _ in routes if method not in ("GET", "HEAD")]
    for path in changes:
        assert refusal(await http.post(anywhere(path), headers=reader)) == (403, "read_only"), path

    hook = f"/api/v1/definitions/{acme.key}/hook"
    assert refusal(await http.get(hook, headers=reader)) == (403, "read_only")
    assert (await http.get(hook, headers=caller(owner="acme"))).json()["secret"]


async def test_every_change_is_a_post_that_no_other_site_can_send(http, routes):
    for method, path, _ in routes:
        if method not in ("GET", "HEAD"):
            headers = caller() | {"sec-fetch-site": "cross-site"}
            response = await http.request(method, anywhere(path), headers=headers)
            assert (method, *refusal(response)) == ("POST", 403, "cross_site"), path


async def test_a_change_is_taken_only_from_our_pages_a_trusted_origin_or_a_program(client):
    web = create_app(client, authenticate=authenticate, trusted_origins=["https://builder.example"])
    json, form = ({"content-type": f"application/{t}"} for t in ("json", "x-www-form-urlencoded"))
    async with serving(web, headers=caller()) as http:
        ours = str(http.base_url).rstrip("/")
        cases = [
            (True, {"sec-fetch-site": "same-origin", "cookie": "a=b"} | form),
            (True, {"origin": ours, "cookie": "a=b"} | form),
            (True, {"sec-fetch-site": "cross-site", "origin": "https://builder.example"}),
            (True, {"cookie": "a=b"} | json),
            (True, {"authorization": "Bearer t"} | form),
            (True, {}),
            (False, {"sec-fetch-site": "same-site", "origin": ours} | json),
            (False, {"sec-fetch-site": "cross-site", "authorization": "Bearer t"} | json),
            (False, {"origin": "http://127.0.0.1:1"} | json),
            (False, {"origin": "https://builder.example.org"} | json),
            (False, {"origin": "null"} | json),
            (False, {"cookie": "a=b"}),
            (False, {"authorization": "Basic dTE6cA=="} | form),
            (False, {"content-type": "text/plain; application/json"}),
            (False, {"content-type": "multipart/form-data"}),
        ]
        for taken, headers in cases:
            _, code = refusal(await http.post("/api/v1/definitions/x/retire", headers=headers))
            assert code == ("unknown_definition" if taken else "cross_site"), headers


async def test_every_call_hides_other_owners_things_and_leaves_them_alone(
    client, http, routes, acme
):
    async def export():
        return [record async for record in client.owners.export("acme")]

    before, globex = await export(), caller(owner="globex")
    # Last, since it adds a definition of the caller's own under the key that the others ask for.
    for method, path, name in sorted(of_the_api(routes), key=lambda r: r[2] == "publish_graph"):
        request = {"method": method, "url": acme.fill(path), "json": BODIES.get(name)}
        response = await http.request(**request, headers=globex)
        if name == "prune":
            assert refusal(response) == (403, "not_allowed")
        elif name != "publish_graph" and ("{" in path or SECRET in str(request["json"])):
            assert refusal(response)[1].startswith("unknown_"), name
        else:
            assert response.is_success, (name, response.text)
            assert name == "publish_graph" or SECRET not in response.text, name
            assert acme.instance not in response.text, name
        posing = await http.request(**request, headers=globex, params={"owner": "acme"})
        assert refusal(posing) in [(403, "not_allowed"), (422, "invalid_input")], name
    assert await export() == before


async def test_reading_shows_an_owner_its_things_and_changes_nothing(db, http, routes, acme):
    before, shown = await dump(db), set()
    for method, path, name in of_the_api(routes):
        if method == "GET":
            response = await http.get(acme.fill(path), headers=caller(owner="acme"))
            head = await http.head(acme.fill(path), headers=caller(owner="acme"))
            assert response.is_success, (name, response.text)
            assert (head.status_code, head.content) == (response.status_code, b"")
            shown |= {name} if SECRET in response.text else set()

    lists = {"list_definitions", "search_instances", "list_schedules", "list_pending_approvals"}
    assert shown > lists | {"get_overview"}
    assert await dump(db) == before


async def test_an_unconfined_caller_may_act_as_one_owner(http, acme):
    address = f"/api/v1/definitions/{acme.key}"
    assert refusal(await http.get(address, headers=caller())) == (404, "unknown_definition")
    found = await http.get(address, headers=caller(), params={"owner": "acme"})
    assert found.json()["owner"] == "acme"
    blank = await http.get("/api/v1/instances", headers=caller(), params={"owner": ""})
    assert refusal(blank) == (422, "invalid_input")


async def test_a_confined_client_stays_confined_whoever_calls(client, acme):
    async with serving(create_app(client.for_owner("globex"), authenticate=authenticate)) as http:
        assert (await http.get("/api/v1/instances", headers=caller())).json()["items"] == []
        response = await http.get("/api/v1/instances", headers=caller(owner="acme"))
        assert refusal(response) == (403, "not_allowed")


async def test_the_app_works_under_a_hosts_prefix(client):
    async def signed_in(request):
        return authenticate(request)

    host = FastAPI()
    host.mount("/admin/{region}/flows", create_app(client, authenticate=signed_in))
    await client.publish("a/b", ECHO)
    async with serving(host, "/admin/eu/flows/api/v1") as http:
        assert refusal(await http.get("/definitions")) == (401, "unauthenticated")
        assert (await http.get("/definitions/a%2Fb", headers=caller())).json()["key"] == "a/b"
        assert refusal(await http.get("/nothing", headers=caller())) == (404, "not_found")
        described = (await http.get("/openapi.json", headers=caller())).json()
        assert described["servers"] == [{"url": "/admin/eu/flows"}]


def _redirect():
    raise HTTPException(303, headers={"location": "/login"})


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (lambda: True, 500),
        (lambda: 1 / 0, 500),
        (lambda: Caller("u1", "", True), 500),
        (lambda: Caller("u1", None, "false"), 500),
        (lambda: Caller(None, None, True), 500),
        (_redirect, 303),
    ],
)
async def test_a_callback_that_gives_no_sound_caller_lets_nobody_in(answer, status):
    web = create_app(Client("postgresql:///unused"), authenticate=lambda request: answer())
    async with serving(web) as http:
        response = await http.get("/api/v1/me")
    assert refusal(response)[0] == status
    assert response.headers.get("location") == ("/login" if status == 303 else None)


def test_nothing_about_access_has_a_default():
    client = Client("postgresql:///unused")
    for incomplete in (
        lambda: Caller("u1"),
        lambda: Caller("u1", None),
        lambda: create_app(client),
    ):
        with pytest.raises(TypeError):
            incomplete()
    with pytest.raises(ConfigurationError, match="authenticate"):
        create_app(client, authenticate=None)
    with pytest.raises(ConfigurationError, match="trusted_origins"):
        create_app(client, authenticate=authenticate, trusted_origins=["*"])


async def test_no_answer_can_be_framed_cached_or_sniffed(web, http):
    @web.get("/broken/{on}/purpose")
    async def broken():
        raise RuntimeError("a password")

    requests = [("/api/v1/me", {}), ("/api/v1/me", caller()), ("/broken/on/purpose", caller())]
    for path, headers in requests:
        response = await http.get(path, headers=headers)
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        assert response.headers["cache-control"] == "no-store"
        assert response.headers["referrer-policy"] == "same-origin"
        assert response.headers["x-content-type-options"] == "nosniff"
    assert refusal(response) == (500, "internal_error")
    assert "password" not in response.text
