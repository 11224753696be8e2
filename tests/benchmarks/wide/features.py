"""The throughput of each feature."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import perf_counter

from tests.benchmarks import harness, shop
from tests.benchmarks.wide.bench import HEARS, LIVE, from_tasks, say, scenario, timed
from tests.support.graphs import chain, node, ref, triggered


@scenario
async def handlers(bench):
    with bench.worker():
        for what, step_type, workflows in (
            ("Steps that do nothing", "bench.add", 4_000),
            ("Steps that await 50 ms (200 slots allow 4,000/s)", "bench.slow", 2_000),
            ("Steps under a concurrency of 50", "bench.limited", 1_000),
            ("Steps under a rate that is never reached", "bench.rated", 1_000),
        ):
            say(what, f"{await bench.chain_rate(step_type, workflows):,.0f}/s")


@scenario
async def payloads(bench):
    row = {"id": 123456, "name": "A line of an order", "price": 19.9, "tags": ["a", "b"]}
    with bench.worker():
        for size, count in ((1_000, 3_000), (100_000, 200), (4_000_000, 6)):
            inputs = [[row | {"id": 100_000 + n} for n in range(size // 72)]] * count
            rate = await bench.steps_per_second(shop.line("bench.echo", 3), inputs, inputs)
            say(f"Steps that take and return {size:,} bytes", f"{rate:,.1f}/s")


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@scenario
async def tracing(bench):
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        with bench.worker(env={"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}):
            say("Steps, exporting over OTLP", f"{await bench.chain_rate(workflows=2_000):,.0f}/s")
        collector.shutdown()


@scenario
async def maps(bench):
    inner = chain(node("add", "bench.add", {"x": ref("input.item")}))
    await bench.client.publish(
        "map", chain(node("m", "map", {"items": ref("input"), "graph": inner}))
    )
    with bench.worker():
        for items in (10, 10, 10_000, 100_000):
            with timed(f"A map over {items:,} items"):
                output = await bench.client.run("map", list(range(items)))
            harness.check(output["results"], range(1, items + 1))


@scenario
async def slots(bench):
    with bench.worker():
        for keys, count in ((1, 300), (1_000, 5_000)):
            graph = chain(
                node("add", "bench.add", {"x": ref("input.x")}),
                concurrency={"key": ref("input.key")},
            )
            inputs = [{"x": n, "key": n % keys} for n in range(count)]
            rate = await bench.steps_per_second(graph, inputs, range(1, count + 1))
            say(f"Instances, one at a time for each of {keys:,} keys", f"{rate:,.0f}/s")


@scenario
async def approvals(bench):
    client, count = bench.client, 2_000
    graph = chain(node("ask", "approval", {"approvers": [{"kind": "user", "id": "u1"}]}), output=1)
    graph["edges"][1:] = [
        {"from": "ask", "to": "done", "outcome": o} for o in ("approved", "rejected")
    ]
    await client.publish("ask", graph)
    with bench.worker():
        with timed("Approvals opened", count):
            await bench.start_all("ask", range(count))
            await bench.until_parked(count)
        with timed("Approvals listed, decided and finished", count):
            while page := await client.approvals.pending(user="u1"):
                await from_tasks(
                    10, (client.approvals.decide(r.id, user="u1", approve=True) for r in page)
                )
            await bench.until(LIVE, 0)


@scenario
async def triggers(bench):
    client, add = bench.client, node("add", "bench.add", {"x": 1})
    ended = "SELECT count(*) FROM durable.instances WHERE status = 'completed'"
    await client.publish("on-event", triggered({"trigger": "event", "event": "paid"}, add))
    with bench.worker(), timed("Instances triggered by events, and finished", 10_000):
        await client.emit_many([{"event": "paid"}] * 10_000)
        await bench.until(ended, 10_000)
    yearly = triggered({"trigger": "schedule", "cron": "@yearly"}, add)
    await from_tasks(5, (client.publish(f"yearly{n}", yearly) for n in range(2_000)))
    with bench.worker(), timed("Schedules due at once, started and finished", 2_000):
        bench.db.conn.execute(
            "CREATE OR REPLACE FUNCTION durable.now() RETURNS timestamptz LANGUAGE sql STABLE "
            "AS $$ SELECT statement_timestamp() + interval '1 year' $$"
        )
        await bench.until(ended, 12_000)


@scenario
async def pruning(bench):
    with bench.worker():
        await bench.chain_rate(workflows=20_000)
    with timed("Instances of ten steps pruned", 20_000):
        await bench.client.prune(0)
    harness.check([bench.db.value("SELECT count(*) FROM durable.instances")], [0])


@scenario
async def fairness(bench):
    client = bench.client
    await client.publish("slow", shop.line("bench.slow", 3))
    await client.publish("quick", shop.line("bench.add", 1))
    await client.for_owner("busy").start_many("slow", range(50_000))
    with bench.worker():
        await asyncio.sleep(1)
        seconds = []
        for owner in ("a", "z") * 10:
            began = perf_counter()
            await client.for_owner(owner).run("quick", 1)
            seconds.append(perf_counter() - began)
        harness.check([bench.db.value(LIVE) > 40_000], [True])
        say("Another owner's run behind 50,000, the worst of 20", f"{max(seconds):.3f} s")


@scenario
async def broadcast(bench):
    await bench.client.publish("hears", HEARS)
    with bench.worker():
        await bench.start_all("hears", range(100_000))
        await bench.until_parked(100_000)
        with timed("One event wakes and finishes 100,000 instances"):
            await bench.client.emit("go")
            await bench.until("SELECT count(*) FROM (SELECT FROM durable.queue LIMIT 1) any_", 0)
