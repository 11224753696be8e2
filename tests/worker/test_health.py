import asyncio
import json
import socket
from http.client import HTTPConnection

import pytest

from durable_worker.health import serving_health
from tests.support.trial_app import APP
from tests.support.waiting import until


def probe(port, host="127.0.0.1"):
    connection = HTTPConnection(host, port, timeout=10)
    try:
        connection.request("GET", "/")
        response = connection.getresponse()
        return response.status, json.load(response)["status"]
    finally:
        connection.close()


@pytest.mark.parametrize("count", [1, 2])
async def test_health_follows_the_lease(count, processes, db):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    options = ("--health-host", "127.0.0.1", "--health-port", port, "--processes", count)
    await processes.spawn(APP, "--lease", 1, *options).ready(count)

    async def answers(*expected):
        async def matches():
            return await asyncio.to_thread(probe, port) == expected

        await until(matches)

    await answers(200, "ok")
    async with db.transaction():
        await db.execute("LOCK workers")
        await answers(503, "unavailable")
    await answers(200, "ok")


async def test_a_port_in_use_is_named(processes):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        worker = processes.spawn(APP, "--health-host", "127.0.0.1", "--health-port", port)
        assert await worker.exited() == 1
    assert f"Cannot serve health on 127.0.0.1:{port}" in worker.log


def test_health_can_be_served_on_ipv6():
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as reserved:
            port = reserved.getsockname()[1]
    except OSError:
        pytest.skip("This machine has no IPv6.")
    with serving_health("::1", port, lambda: True):
        assert probe(port, "::1") == (200, "ok")
