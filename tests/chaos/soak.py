"""`python -m tests.chaos.soak`: a steady load on one worker, with vacuum blocked for a while."""

import argparse
import asyncio
import sys
from dataclasses import dataclass
from itertools import count, pairwise
from statistics import mean
from time import monotonic

import asyncpg
import psutil

from durable import App, Client
from tests.chaos.rig import private_rig, unwind_on_sigterm
from tests.support.graphs import chain, node, ref

app = App()

STEPS = 10  # In each graph, with its children's, and without triggers and ends.
SAMPLE_SECONDS = 5
MOST_BEHIND = 30  # Seconds of offered work that may be live at once.
CLEAR = 5  # The same, once it has caught up. Some of it is waiting on purpose.
DRIFT = 0.1

_SAMPLE = """
SELECT (SELECT count(*) FROM durable.queue q, LATERAL (
            SELECT FROM durable.instances
            WHERE id = q.instance_id AND parent_id IS NULL OFFSET 0) i),
       (SELECT count(*) FROM durable.instances WHERE failure_code IS NOT NULL),
       pg_total_relation_size('durable.queue') / 1e6::float8,
       (SELECT sum(pg_total_relation_size(oid)) / 1e6::float8 FROM pg_class
        WHERE relnamespace = 'durable'::regnamespace AND relkind = 'r')
"""


@app.step("soak.work")
async def work(ctx, config: dict):
    return config["n"]


def works(first, last):
    return [node(f"w{n}", "soak.work", {"n": n}) for n in range(first, last)]


reply = node("reply", "wait", {"event": "reply", "correlation": ref("input")})
each = node("each", "map", {"items": [1, 2], "graph": chain(*works(0, 4))})
GRAPHS = {
    "plain": chain(*works(0, 10)),
    "timed": chain(*works(0, 5), node("rest", "delay", {"for": 1}), *works(5, 9)),
    "awaiting": chain(*works(0, 5), reply, *works(5, 9)),
    "mapping": chain(*works(0, 1), each),
}
MIX = {"plain": 4, "timed": 3, "awaiting": 2, "mapping": 1}


@dataclass(frozen=True)
class Sample:
    at: float
    ended: int
    backlog: int
    """Instances that are due to have started and have not ended, however late the driver is."""
    failed: int
    queue_mb: float
    tables_mb: float
    worker_mb: float
    blocked: bool


class Soak:
    def __init__(self, rig, client, worker, options):
        self.rig, self.client, self.options = rig, client, options
        self.worker = psutil.Process(worker.pid)
        self.rate = options.rate / STEPS
        self.seconds = options.minutes * 60
        self.began, self.started, self.blocked = monotonic(), 0, False
        self.samples = []

    def clock(self):
        return monotonic() - self.began

    async def offer(self):
        """Start what is due, ten times a second. Each reply follows its start by a second."""
        numbers, replies, rounds = count(), [], 0
        while self.clock() < self.seconds or replies:
            due = int(min(self.clock(), self.seconds) * self.rate / sum(MIX.values())) - rounds
            rounds += due
            for key, share in MIX.items() if due else ():
                inputs = [next(numbers) for _ in range(due * share)]
                await self.client.start_many(key, inputs)
                self.started += len(inputs)
                if key == "awaiting":
                    replies.append((self.clock() + 1, inputs))
            ready = [n for at, inputs in replies if at <= self.clock() for n in inputs]
            replies = [(at, inputs) for at, inputs in replies if inputs[0] not in ready]
            if ready:
                await self.client.emit_many({"event": "reply", "correlation": n} for n in ready)
            await asyncio.sleep(0.1)

    async def block_vacuum(self):
        await asyncio.sleep(self.options.block_at * 60)
        idle = await asyncpg.connect(self.rig.url)
        await idle.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
        self.blocked = True
        await asyncio.sleep(self.options.block_for * 60)
        self.blocked = False
        await idle.close()

    async def watch(self):
        db = await asyncpg.connect(self.rig.url)
        print("minute  steps/s  most backlog  worker MB  queue MB  tables MB  vacuum", flush=True)
        for number in range(int(self.seconds / SAMPLE_SECONDS) + 1):
            await asyncio.sleep(number * SAMPLE_SECONDS - self.clock())
            at, started = self.clock(), self.started
            live, *figures = await db.fetchrow(_SAMPLE)
            ended, memory = started - live, self.worker.memory_info().rss / 1e6
            backlog = round(min(at, self.seconds) * self.rate) - ended
            self.samples.append(Sample(at, ended, backlog, *figures, memory, self.blocked))
            if number and number % (60 // SAMPLE_SECONDS) == 0:
                print(row(len(minutes(self.samples)), minutes(self.samples)[-1]), flush=True)
        await db.close()


def minutes(samples):
    """Each minute's samples, with those at both of its ends."""
    ends = range(0, len(samples), 60 // SAMPLE_SECONDS)
    return [samples[first : last + 1] for first, last in pairwise(ends)]


def throughput(samples):
    return (samples[-1].ended - samples[0].ended) * STEPS / (samples[-1].at - samples[0].at)


def row(number, samples):
    last, vacuum = samples[-1], "blocked" if samples[len(samples) // 2].blocked else ""
    return (
        f"{number:6}  {throughput(samples):7,.0f}  {max(s.backlog for s in samples):12,}  "
        f"{last.worker_mb:9.1f}  {last.queue_mb:8.0f}  {last.tables_mb:9.0f}  {vacuum}"
    )


def complaints(samples, steps_a_second):
    """Compare the last fifth of the run with its second tenth, when it had warmed up."""
    tenth, rate = max(len(samples) // 10, 2), steps_a_second / STEPS
    early, late = samples[tenth : 2 * tenth], samples[-2 * tenth :]
    for name, part in (("early", early), ("late", late)):
        if abs(throughput(part) / steps_a_second - 1) > DRIFT:
            yield f"Throughput is not flat: {throughput(part):,.0f} steps a second {name} on."
    before, after = (mean(sample.worker_mb for sample in part) for part in (early, late))
    if after > before * (1 + DRIFT):
        yield f"Worker memory grew from {before:.0f} to {after:.0f} MB."
    if (most := max(sample.backlog for sample in samples)) > MOST_BEHIND * rate:
        yield f"The backlog reached {most:,} instances, over {MOST_BEHIND} seconds of work."
    if samples[-1].backlog > CLEAR * rate:
        yield f"The backlog did not clear: {samples[-1].backlog:,} instances at the end."
    if samples[-1].failed:
        yield f"{samples[-1].failed:,} instances failed."


async def soak(options):
    with private_rig(options.keep) as rig:
        async with Client(rig.url, app=app) as client:
            await client.migrate()
            for key, graph in GRAPHS.items():
                await client.publish(key, graph)
            worker = await rig.processes.start("tests.chaos.soak:app", "--retain", "completed=30s")
            run = Soak(rig, client, worker, options)
            await asyncio.gather(run.offer(), run.block_vacuum(), run.watch())
        return [*complaints(run.samples, options.rate), *rig.tracebacks()]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.soak", description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--rate", type=int, default=2000, help="steps a second")
    parser.add_argument("--block-at", type=float, help="the minute; by default, a quarter in")
    parser.add_argument("--block-for", type=float, help="minutes; by default, a quarter of them")
    parser.add_argument("--keep", help="a new folder in which to leave the data and the logs")
    options = parser.parse_args()
    for name in ("block_at", "block_for"):
        if getattr(options, name) is None:
            setattr(options, name, options.minutes / 4)
    unwind_on_sigterm()
    found = asyncio.run(soak(options))
    print("\n".join(found) or "Memory and throughput were flat, and the backlog cleared.")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
