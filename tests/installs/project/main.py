"""Publishes a graph with `Client`, and has a worker process run it with `SyncClient`."""

import asyncio
import subprocess
from typing import assert_type

from durable import Client, Graph, SyncClient
from worker import Bill, Call, app, charge

g = Graph()
g.manual(Call)
with g.loop(5):
    call = g.step(charge, cents=g.input.cents)
    with call.on("spent"):
        g.end(call.output)
g.fail("The budget was never spent.")


async def publish() -> None:
    async with Client("local", app=app) as client:
        await client.migrate()
        assert_type((await client.publish("meter", g)).number, int)


asyncio.run(publish())
with subprocess.Popen(["durable-worker", "worker:app", "--database", "local"]) as process:
    try:
        with SyncClient("local") as client:
            instance = client.for_owner("acme").start("meter", Call(cents=40))
            bill = assert_type(instance.result("60s", returns=Bill), Bill)
    finally:
        process.terminate()
assert (bill, process.returncode) == (Bill(total=120), 0)
