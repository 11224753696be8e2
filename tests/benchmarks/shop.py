"""The app that the benchmarks' workers serve, and how they are started."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from pydantic import BaseModel

from durable import App, Context, Rate
from tests.support.graphs import chain, node, ref

app = App()


class Number(BaseModel):
    x: int


class Effect(Number):
    n: int
    step: int


@app.step("bench.add")
async def add(ctx: Context, config: Number) -> int:
    return config.x + 1


@app.step("bench.insert")
async def insert(ctx: Context, config: Effect) -> int:
    async def write(db) -> int:
        await db.execute("INSERT INTO effects VALUES ($1, $2)", config.n, config.step)
        return 1

    return config.x + await ctx.once("insert", write)


@app.step("bench.now")
async def now(ctx: Context, config: Number) -> tuple[int, float]:
    return config.x, time.time()


@app.step("bench.slow")
async def slow(ctx: Context, config: Number) -> int:
    await asyncio.sleep(0.05)
    return config.x + 1


@app.step("bench.echo")
async def echo(ctx: Context, config: dict):
    return config["x"]


app.step("bench.limited", concurrency=50)(add)
app.step("bench.rated", rate=Rate(1_000_000))(add)


def line(step_type, steps, **settings):
    """Each step takes the output of the one before as `x`, and the first takes the input."""
    sources = ["input", *(f"steps.s{step}.output" for step in range(steps - 1))]
    nodes = []
    for step, source in enumerate(sources):
        effect = {"n": ref("input"), "step": step} if step_type == "bench.insert" else {}
        nodes.append(node(f"s{step}", step_type, {"x": ref(source), **effect}))
    return chain(*nodes, **settings)


@contextmanager
def worker(url, *options, env=None):
    """Run `durable-worker`. Yields a function that lists the ids of its processes."""
    command = [Path(sys.executable).with_name("durable-worker"), f"{__name__}:app", *options]
    environment = os.environ | {"DURABLE_DATABASE_URL": url} | (env or {})
    with subprocess.Popen(list(map(str, command)), env=environment, stderr=subprocess.PIPE) as main:
        try:
            waiting = int(options[1]) if options[:1] == ("--processes",) else 1
            while waiting:
                said = main.stderr.readline()
                if not said:
                    raise RuntimeError("The worker did not start.")
                waiting -= b"Ready" in said
            yield lambda: [main.pid, *(c.pid for c in psutil.Process(main.pid).children())]
        finally:
            main.terminate()
            main.communicate()
