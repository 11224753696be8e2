"""`chain` through the public API and one `durable-worker` at its default settings."""

import asyncio
import subprocess
import sys
from pathlib import Path

from pydantic import BaseModel

from durable import App, Client, Context
from tests.benchmarks.workload import STEPS, WARM_UP, check
from tests.support.graphs import chain, node, ref

app = App()

BATCH = 100  # As many as the peer starts in one transaction.


class Number(BaseModel):
    x: int


@app.step("bench.add")
async def add(ctx: Context, config: Number) -> int:
    return config.x + 1


SOURCES = ["input.x", *(f"steps.add{step}.output" for step in range(STEPS - 1))]
GRAPH = chain(*(node(f"add{i}", "bench.add", {"x": ref(x)}) for i, x in enumerate(SOURCES)))


def measure(url, workflows):
    command = [Path(sys.executable).with_name("durable-worker"), f"{__name__}:app"]
    with subprocess.Popen([*command, "--database", url], stderr=subprocess.DEVNULL) as worker:
        try:
            return asyncio.run(drive(url, workflows))
        finally:
            worker.terminate()


async def drive(url, workflows):
    async with Client(url, app=app) as client:
        await client.migrate()
        await client.publish("warm-up", GRAPH)
        await client.publish("chain", GRAPH)
        for instance in await client.start_many("warm-up", [{"x": 0}] * WARM_UP):
            await instance.result(60)

        started = []
        for first in range(0, workflows, BATCH):
            numbers = range(first, min(first + BATCH, workflows))
            started += await client.start_many("chain", [{"x": x} for x in numbers])
        await started[-1].result(120)
        check([await instance.result(120) for instance in started], workflows)

        page = await client.instances(definition="chain")
        ended = list(page)
        while page.next_cursor:
            page = await client.instances(definition="chain", cursor=page.next_cursor)
            ended += page
    return (max(i.ended_at for i in ended) - min(i.started_at for i in ended)).total_seconds()
