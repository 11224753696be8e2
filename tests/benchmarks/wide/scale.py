"""Whether size changes the cost of a step."""

from itertools import pairwise
from statistics import median

import psutil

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
TABLES = ("queue", "history", "waits")


@scenario
async def millions(bench):
    client, conn = bench.client, bench.db.conn

    async def rate_and_memory():
        with bench.worker() as pids:
            rate = median([await bench.chain_rate() for _ in range(3)])
            return rate, psutil.Process(pids()[0]).memory_info().rss / 2**20

    empty, _ = await rate_and_memory()
    await client.publish("hears", HEARS)
    await client.publish("backlog", shop.line("bench.add", 10))
    with bench.worker():
        await client.start("hears")
        await bench.until_parked(1)
    await client.start("backlog", 1, priority=-1)  # It is served whenever there is room.
    conn.execute(COPIES)
    for table, key in (("instances", "id"), *((t, "instance_id") for t in TABLES)):
        columns = bench.db.value(COLUMNS.format(table=table, key=key))
        conn.execute(COPY_ROWS.format(table=table, key=key, columns=columns))
    conn.execute("VACUUM ANALYZE")
    conn.execute("CHECKPOINT")
    full, memory = await rate_and_memory()
    say("Steps on an empty database", f"{empty:,.0f}/s")
    say("With a million parked and a million queued", f"{full:,.0f}/s, {memory:.0f} MB")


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
