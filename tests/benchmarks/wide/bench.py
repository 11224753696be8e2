"""What a scenario works with."""

import asyncio
from contextlib import contextmanager
from time import perf_counter

from durable import Client
from tests.benchmarks import harness, shop
from tests.support.graphs import chain, node, ref

SCENARIOS = {}

HEARS = chain(node("hear", "wait", {"event": "go"}), output=ref("steps.hear.output.payload"))
LIVE = "SELECT count(*) FROM durable.queue"


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def say(what, figure):
    print(f"{what:<58} {figure}", flush=True)


@contextmanager
def timed(what, count=None):
    """Print how long the block takes, or with a `count` how many a second that makes."""
    began = perf_counter()
    yield
    seconds = perf_counter() - began
    say(what, f"{count / seconds:,.0f}/s" if count else f"{seconds:.3f} s")


async def from_tasks(tasks, calls):
    """Await these coroutines, `tasks` at a time."""
    shared = iter(calls)

    async def one_by_one():
        return [await call for call in shared]

    return [r for each in await asyncio.gather(*(one_by_one() for _ in range(tasks))) for r in each]


class Bench:
    def __init__(self, db):
        self.db = db
        self.client = Client(db.url, app=shop.app)

    async def __aenter__(self):
        await self.client.migrate()
        return self

    async def __aexit__(self, *_):
        await self.client.close()

    def worker(self, *options, env=None):
        return shop.worker(self.db.url, *options, env=env)

    async def until(self, statement, count):
        while await asyncio.to_thread(self.db.value, statement) != count:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def until_parked(self, count):
        await self.until(f"{LIVE} WHERE waiting AND worker_id IS NULL", count)

    async def start_all(self, key, inputs):
        batches = harness.batches(len(inputs))
        return [
            i for b in batches for i in await self.client.start_many(key, inputs[b[0] : b.stop])
        ]

    async def steps_per_second(self, graph, inputs, expected):
        """Run a graph for each input, check the results, and return the rate of its steps."""
        await self.client.publish("timed", graph)
        began = perf_counter()
        instances = await self.start_all("timed", inputs)
        await instances[-1].result(300)
        results = await asyncio.gather(*(instance.result(300) for instance in instances))
        seconds = perf_counter() - began
        harness.check(results, expected)
        return len(inputs) * (len(graph["nodes"]) - 2) / seconds

    async def chain_rate(self, step_type="bench.add", workflows=4_000):
        graph = shop.line(step_type, 10)
        return await self.steps_per_second(graph, range(workflows), range(10, workflows + 10))
