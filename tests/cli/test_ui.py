import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime

import httpx2
import pytest
from standardwebhooks import Webhook

from tests.support.graphs import triggered
from tests.support.web import ECHO, refusal


@pytest.fixture
async def ui(client, spawn):
    """Starts `durable ui`, and returns the process, its link, and an HTTP client for it."""
    async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=60) as http:

        def start(*options):
            process = spawn("ui", "--port", 0, *options)
            link = httpx2.URL(process.read_until(process.stdout, "http://").strip())
            http.base_url = link.copy_with(query=None)
            return process, link, http

        yield start


async def test_ui_serves_only_those_who_hold_its_token(client, ui):
    await client.publish("flow", triggered({"trigger": "webhook"}))
    process, link, http = ui("--user", "operator", "--allow-host", "flows.example")
    token = link.params["token"]
    bearer = {"authorization": f"Bearer {token}"}
    assert (link.host, len(token) > 40) == ("127.0.0.1", True)

    for path in ("/", "/api/v1/openapi.json", "/?token=wrong", f"/api/v1/me?token={token}"):
        assert refusal(await http.get(path)) == (401, "unauthenticated")
    for wrong in (b"Bearer", b"Bearer \xff", f"Bearer {token}x", token):
        assert (await http.get("/api/v1/me", headers={"authorization": wrong})).status_code == 401
    me = await http.get("/api/v1/me", headers=bearer)
    assert me.json() == {"user": "operator", "owner": None, "may_write": True}

    hosts = {"localhost": 200, "[::1]:80": 200, "flows.example": 200, "127.0.0.1.example": 403}
    for host, status in hosts.items():
        assert (await http.get("/api/v1/me", headers=bearer | {"host": host})).status_code == status

    hook, now = await client.hooks.get("flow"), datetime.now(UTC)
    signed = {
        "host": "tunnel.example",
        "webhook-id": "1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(hook.secret).sign("1", now, "{}"),
    }
    assert (await http.post(hook.path, content="{}", headers=signed)).status_code == 202

    traded = await http.get(link)
    cookie = traded.headers["set-cookie"].lower()
    assert (traded.status_code, traded.headers["location"]) == (303, "/")
    assert ("httponly" in cookie, "samesite" in cookie, token.lower() in cookie) == (1, 1, 0)
    assert (await http.get("/api/v1/me")).json() == me.json()
    forged = await http.post("/api/v1/definitions/flow/retire", headers={"origin": "null"})
    assert refusal(forged) == (403, "cross_site")

    process.send_signal(signal.SIGINT)
    outcome = process.finish()
    assert (outcome.status, token in outcome.err) == (0, False)


async def test_ui_can_be_confined_to_reading_one_owner(client, ui):
    await client.for_owner("globex").publish("flow", ECHO)
    process, _, http = ui("--token", "t&1", "--owner", "acme", "--read-only")
    http.headers["authorization"] = "Bearer t&1"
    assert (await http.get("/api/v1/definitions")).json()["items"] == []
    assert refusal(await http.post("/api/v1/events", json={"event": "e"})) == (403, "read_only")
    process.terminate()
    assert process.finish().status == 0


async def test_ui_says_why_it_cannot_start(durable):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            ("--port", taken.getsockname()[1]): "is taken",
            ("--port", 70_000): "from 0 to 65535",
            ("--port", 0, "--host", ""): "must not be empty",
            ("--port", 0, "--token", ""): "--token must be",
            ("--port", 0): "durable migrate",
        }
        for options, words in cases.items():
            outcome = await durable("ui", *options)
            assert (outcome.status, outcome.out, words in outcome.err) == (1, "", True), outcome.err


def test_without_the_web_extra_the_commands_name_it():
    program = (
        "import sys; sys.modules.update(fastapi=None, starlette=None, uvicorn=None)\n"
        "from durable.cli.command import execute\n"
        "from durable.web import Hooks\n"
        "print(execute(['ui']), execute(['dev', 'shop:app']))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("[web]")) == ("1 1\n", 2)
