"""Whether size changes the cost of a step."""

import asyncio
from itertools import pairwise
from statistics import median
from time import perf_counter

import psutil

from durable import Client
from tests.benchmarks import shop
from tests.benchmarks.wide.bench import HEARS, from_tasks, say, scenario
from tests.support.graphs import START, graph, node

# Copies of real rows, because running a million starts would take longer than all the rest.
COPIES = """
CREATE TEMP TABLE copies AS
SELECT ('00000000' || substr(md5(instance_id::text), 1, 8) || lpad(to_hex(n), 16, '0'))::uuid AS id,
       instance_id AS original
FROM durable.queue, generate_series(1, 999999) n
"""
COLUMNS = """
SELECT string_agg(column_name, ', ') FROM information_schema.columns
WHERE table_schema = 'durable' AND table_name = '{table}' AND column_name <> '{key}'
  AND is_generated = 'NEVER'
"""
COPY_ROWS = """
INSERT INTO durable.{table} ({key}, {columns})
SELECT c.id, {columns} FROM copies c JOIN durable.{table} t ON t.{key} = c.original
"""
# Each claim draws an epoch, and here each instance is claimed once, for its ten steps.
CLAIMS = "SELECT last_value FROM {}.epochs"
QUEUED = "SELECT count(*) FROM small.queue"
TABLES = ("queue", "history", "waits")


@scenario
async def millions(bench):
    client, conn = bench.client, bench.db.conn

    async def rate_and_memory(schema):
        """Count the steps that a worker takes from its backlog in a second, once it is warm."""
        with bench.worker("--schema", schema) as pids:
            await asyncio.sleep(0.5)
            first, began = bench.db.value(CLAIMS.format(schema)), perf_counter()
            await asyncio.sleep(1)
            rate = 10 * (bench.db.value(CLAIMS.format(schema)) - first) / (perf_counter() - began)
            return rate, psutil.Process(pids()[0]).memory_info().rss / 2**20

    await client.publish("hears", HEARS)
    await client.publish("backlog", shop.line("bench.add", 10))
    with bench.worker():
        await client.start("hears")
        await bench.until_parked(1)
    await client.start("backlog", 1)
    conn.execute(COPIES)
    for table, key in (("instances", "id"), *((t, "instance_id") for t in TABLES)):
        columns = bench.db.value(COLUMNS.format(table=table, key=key))
        conn.execute(COPY_ROWS.format(table=table, key=key, columns=columns))
    conn.execute("VACUUM ANALYZE")
    conn.execute("CHECKPOINT")
    rounds = []
    async with Client(bench.db.url, app=shop.app, schema="small") as small:
        await small.migrate()
        await small.publish("backlog", shop.line("bench.add", 10))
        for _ in range(15):
            await small.start_many("backlog", range(10_000 - bench.db.value(QUEUED)))
            rounds.append([*await rate_and_memory("small"), *await rate_and_memory("durable")])
    few, _, many, memory = map(median, zip(*rounds, strict=True))
    say("Steps with 10,000 queued", f"{few:,.0f}/s")
    say("With a million parked and a million queued", f"{many:,.0f}/s, {memory:.0f} MB")
    shares = sorted(large / small for small, _, large, _ in rounds)
    say(
        "Its share, round by round: least, median, most", ", ".join(f"{s:.0%}" for s in shares[::7])
    )


@scenario
async def long_instance(bench):
    passes = 33_333
    nodes = [
        START,
        node("loop", "loop", {"max": passes}),
        node("hear", "wait", {"event": "go"}),
        node("add", "bench.add", {"x": 1}),
        node("done", "end"),
    ]
    edges = ["start loop", "loop continue hear", "hear received add", "add loop"]
    long = graph(nodes, [*edges, "loop exhausted done"], limits={"max_steps": 100_010})
    await bench.client.publish("long", long)
    instance = await bench.client.start("long")
    await from_tasks(10, (instance.signal("go") for _ in range(passes)))
    with bench.worker():
        await instance.result(600)
    times = [event.at for event in await instance.history() if event.type == "signalled"]
    for which, part in (("first", times[100:1100]), ("last", times[-1000:])):
        gap = median((b - a).total_seconds() for a, b in pairwise(part))
        say(f"A pass with a wait, among the {which} of 100,000 steps", f"{gap * 1000:.2f} ms")
