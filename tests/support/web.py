"""The web app over real HTTP, and a tenant that has one of everything."""

import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2
import uvicorn

from durable.web import Caller
from tests.support.approvals import asks, request_of
from tests.support.graphs import chain, node, ref, triggered

ECHO = chain(output=ref("input"))
WAITS = chain(node("w", "wait", {"event": "e"}), output=ref("steps.w.output.payload"))
SECRET = "classified"


def authenticate(request):
    """Believes the headers that `caller` writes."""
    headers = request.headers
    if "x-user" not in headers:
        return None
    return Caller(headers["x-user"], headers.get("x-owner"), "x-reader" not in headers)


def caller(user="u1", owner=None, reader=False):
    optional = {"x-owner": owner, "x-reader": "1" if reader else None}
    return {"x-user": user} | {name: value for name, value in optional.items() if value}


def refusal(response):
    """Return the status and the code, having checked that they come in the one format."""
    error = response.json()["error"]
    assert (error["status"], bool(error["message"])) == (response.status_code, True)
    return response.status_code, error["code"]


@asynccontextmanager
async def serving(app, prefix="", **options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="on"))
        server.config.load()
        server.lifespan = server.config.lifespan_class(server.config)
        await server.startup([listener])  # `serve` would take over the process's signals.
        assert server.started
        address = f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}"
        async with httpx2.AsyncClient(
            base_url=address, trust_env=False, verify=False, timeout=60, **options
        ) as http:
            yield http
        await server.shutdown([listener])


@dataclass
class Belongings:
    """`key` has a webhook, a version and a draft. `instance` waits for u1's `approval`."""

    key: str
    instance: str
    approval: str

    def fill(self, path):
        id = self.approval if "approvals/{" in path else self.instance
        return path.format_map({"key": self.key, "id": id})


async def furnish(client):
    """Give a client's owner one of everything, all marked with `SECRET`. A worker must run."""
    await client.publish(f"{SECRET}-nightly", triggered({"trigger": "schedule", "cron": "@daily"}))
    document = asks("u1", title=SECRET)
    document["nodes"][0] = node("start", "trigger", {"trigger": "webhook"})
    await client.publish(SECRET, document)
    await client.definitions.save_draft(SECRET, document)
    instance = await client.start(SECRET, {"card": SECRET})
    return Belongings(SECRET, instance.id, (await request_of(client, instance)).id)
