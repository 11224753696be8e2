"""Single calls, through each way in."""

import asyncio
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import httpx2

from durable import SyncClient
from tests.benchmarks import harness, shop
from tests.benchmarks.wide.bench import HEARS, from_tasks, say, scenario, timed

DURABLE = Path(sys.executable).with_name("durable")


@scenario
async def client_calls(bench):
    client = bench.client
    await client.publish("hears", HEARS)
    for tasks, count in ((1, 2_000), (100, 10_000)):
        with timed(f"Client.start, {tasks} at once", count):
            started = await from_tasks(tasks, (client.start("hears", n) for n in range(count)))
        with timed(f"Client.start with a key, {tasks} at once", count):
            keyed = (client.start("hears", idempotency_key=f"{tasks} {n}") for n in range(count))
            await from_tasks(tasks, keyed)
        with timed(f"Client.emit, {tasks} at once", count):
            await from_tasks(tasks, (client.emit("paid", correlation=n) for n in range(count)))
        with timed(f"Instance.signal, {tasks} at once", count):
            await from_tasks(tasks, (instance.signal("go") for instance in started))
        with timed(f"Instance.describe, {tasks} at once", count):
            await from_tasks(tasks, (instance.describe() for instance in started))


@scenario
async def sync_calls(bench):
    await bench.client.publish("hears", HEARS)

    def run():
        with SyncClient(bench.db.url) as client:
            for threads, count in ((1, 2_000), (20, 5_000)):
                with ThreadPoolExecutor(threads) as pool:
                    with timed(f"SyncClient.start, {threads} at once", count):
                        started = list(pool.map(client.start, ["hears"] * count))
                    with timed(f"SyncInstance.signal, {threads} at once", count):
                        list(pool.map(lambda instance: instance.signal("go"), started))

    await asyncio.to_thread(run)


@contextmanager
def http_server(url):
    command = [DURABLE, "ui", "--database", url, "--port", "0", "--token", "t" * 32]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            link = next(line for line in server.stdout if b"http://" in line).decode()
            threading.Thread(target=server.stdout.read, daemon=True).start()
            yield (
                re.search(r"http://[^/]+", link)[0] + "/api/v1",
                {"Authorization": "Bearer " + "t" * 32},
            )
        finally:
            server.terminate()


@scenario
async def http_calls(bench):
    await bench.client.publish("hears", HEARS)
    with http_server(bench.db.url) as (base, headers):
        async with httpx2.AsyncClient(base_url=base, headers=headers, trust_env=False) as http:

            async def post(path, body):
                return (await http.post(path, json=body)).raise_for_status().json()

            for tasks in (1, 10):
                with timed(f"POST a start, {tasks} at once", 1_000):
                    starts = (post("/instances", {"definition": "hears"}) for _ in range(1_000))
                    await from_tasks(tasks, starts)
                with timed(f"POST an event, {tasks} at once", 1_000):
                    await from_tasks(tasks, (post("/events", {"event": "x"}) for _ in range(1_000)))


@scenario
async def commands(bench):
    await bench.client.publish("hears", HEARS)
    instance, at = await bench.client.start("hears"), ["--database", bench.db.url]
    for what, command in {
        "import durable": [sys.executable, "-c", "import durable"],
        "from durable import App, Client": [
            sys.executable,
            "-c",
            "from durable import App, Client",
        ],
        "durable --help": [DURABLE, "--help"],
        "durable start": [DURABLE, "start", "hears", *at],
        "durable show": [DURABLE, "show", instance.id, *at],
    }.items():
        say(f"{what}, the median of five", f"{sorted(map(seconds_of, [command] * 5))[2]:.3f} s")


def seconds_of(command):
    began = perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - began


@scenario
async def waiting_callers(bench):
    client = bench.client
    await client.publish("hears", HEARS)
    with bench.worker():
        instances = await bench.start_all("hears", range(1_000))
        results = asyncio.gather(*(instance.result(60) for instance in instances))
        await bench.until_parked(1_000)
        with timed("1,000 callers in result(), from one emit to the last"):
            await client.emit("go", 7)
            harness.check(await results, [7] * 1_000)


@scenario
async def publishing(bench):
    for nodes in (50, 5_000):
        graph = shop.line("bench.add", nodes - 2)
        with timed(f"Publishing {nodes:,} nodes"):
            await bench.client.publish("big", graph)
