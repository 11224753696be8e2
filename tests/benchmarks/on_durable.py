"""The workloads through the public API and `durable-worker`, with defaults but --processes."""

import asyncio
import time
from datetime import UTC, datetime

import uvloop

from durable import Client
from tests.benchmarks import harness, shop
from tests.benchmarks.harness import STEPS, WARM_UP, check
from tests.support.graphs import chain, node, ref

COMPLETED = "SELECT count(*) FROM durable.instances WHERE status = 'completed'"
PARKED = "SELECT count(*) FROM durable.queue WHERE waiting AND worker_id IS NULL"
LAST_COMPLETION = "SELECT extract(epoch FROM max(ended_at))::float8 FROM durable.instances"

# Sized, as the peers' are, so that each runs for a few seconds.
WORKFLOWS = {"chain": 10_000, "once": 4_000, "signal": 15_000, "latency": 300}
PROCESSES = {"chain": 2, "once": 2, "signal": 1, "latency": 1, "timers": 2}

GRAPHS = {
    "chain": shop.line("bench.add", STEPS["chain"]),
    "once": shop.line("bench.insert", STEPS["once"]),
    "latency": shop.line("bench.add", STEPS["latency"]),
    "signal": chain(
        node("hear", "wait", {"event": "go", "correlation": ref("input")}),
        output=ref("steps.hear.output.payload"),
    ),
    "timers": chain(
        node("sleep", "delay", {"until": ref("input.deadline")}),
        node("now", "bench.now", {"x": ref("input.n")}),
    ),
}


def measure(workload, db):
    with shop.worker(db.url, "--processes", PROCESSES[workload]) as pids:
        return uvloop.run(drive(workload, db, pids))


async def drive(workload, db, pids):
    count = WORKFLOWS.get(workload, harness.TIMERS)

    async def start_all():
        return [
            i for batch in harness.batches(count) for i in await client.start_many(workload, batch)
        ]

    async def round_trip(n):
        await asyncio.sleep(harness.idle_gap())
        began = time.perf_counter()
        check([await client.run(workload, n)], [n + STEPS[workload]])
        return time.perf_counter() - began

    async def results(instances):
        await instances[-1].result(180)
        return await asyncio.gather(*(instance.result(180) for instance in instances))

    async with Client(db.url, app=shop.app) as client:
        await client.publish(workload, GRAPHS[workload])
        await client.publish("warm-up", GRAPHS["once" if workload == "once" else "latency"])
        await results(await client.start_many("warm-up", WARM_UP))

        if workload == "latency":
            seconds = [await round_trip(n) for n in range(count)]
            return harness.percentiles(seconds) | {"idle": harness.idle_percent(pids())}

        if workload == "timers":
            deadline, schedule = harness.timer_schedule(db.far)
            instances, due = [], datetime.fromtimestamp(deadline, UTC)
            for n, at in schedule:
                await asyncio.sleep(harness.seconds_until(at))
                instances.append(await client.start(workload, {"n": n, "deadline": due}))
            await asyncio.to_thread(db.until, PARKED, count)
            db.conn.execute("ANALYZE")
            await asyncio.sleep(harness.seconds_until(deadline + 1))
            return harness.lateness(await results(instances), deadline)

        if workload == "signal":
            instances = await start_all()
            await asyncio.to_thread(db.until, PARKED, count)
            db.conn.execute("ANALYZE")
            began = time.time()
            for batch in harness.batches(count):
                await client.emit_many(
                    {"event": "go", "correlation": n, "payload": n + 1} for n in batch
                )
        else:
            began = time.time()
            instances = await start_all()
        await asyncio.to_thread(db.until, COMPLETED, count + len(WARM_UP))
        steps = STEPS.get(workload, 1)
        check(await results(instances), [n + steps for n in range(count)])
        if workload == "once":
            db.check_effects(count)
        return {"rate": count * steps / (db.value(LAST_COMPLETION) - began)}
