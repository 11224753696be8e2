import asyncio
import json
import socket
from http.client import HTTPConnection

import pytest

from tests.support.trial_app import APP
from tests.support.waiting import until


def probe(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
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
