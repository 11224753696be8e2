"""The workloads on Absurd, each in the fastest set-up found for it. That is always its sync API."""

import subprocess
import sys
import threading
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psycopg
from absurd_sdk import Absurd

from tests.benchmarks import harness
from tests.benchmarks.harness import STEPS
from tests.benchmarks.peers import Peer, drive

COMPLETED = "SELECT count(*) FROM absurd.t_bench WHERE state = 'completed'"
SLEEPING = "SELECT count(*) FROM absurd.t_bench WHERE state = 'sleeping'"
LAST_COMPLETION = "SELECT extract(epoch FROM max(completed_at))::float8 FROM absurd.r_bench"
RESULTS = """
SELECT array_agg(completed_payload ORDER BY (params->>'n')::int) FROM absurd.t_bench
WHERE (params->>'n')::int >= 0
"""


@dataclass(frozen=True)
class Setup:
    workflows: int
    processes: int = 2
    loops: int = 2
    claim: int = 32
    poll: float = 0.05


SETUPS = {
    "chain": Setup(700, claim=16),
    "once": Setup(1_400),
    "signal": Setup(3_000),
    "latency": Setup(300, processes=1, loops=1, claim=1, poll=0.001),
    "timers": Setup(harness.TIMERS, poll=0.01),
}
FAR_LOOPS = 12
"""With a distant database, each loop spends most of its time waiting."""


def work(url, setup):
    conn = psycopg.connect(url, autocommit=True)
    app = Absurd(conn, queue_name="bench")

    def insert(n, step):
        return conn.execute("INSERT INTO effects VALUES (%s, %s)", (n, step)).rowcount

    @app.register_task("chain")
    def chain(params, ctx):
        x = params["n"]
        for _ in range(params["arg"]):
            x = ctx.step("add", partial(sum, (x, 1)))
        return x

    @app.register_task("once")
    def once(params, ctx):
        x = params["n"]
        for step in range(params["arg"]):
            with conn.transaction():  # The row and the checkpoint commit together.
                x += ctx.step("insert", partial(insert, params["n"], step))
        return x

    @app.register_task("signal")
    def signal(params, ctx):
        return ctx.await_event(f"go:{params['n']}")

    @app.register_task("timers")
    def timers(params, ctx):
        ctx.sleep_until("sleep", params["arg"])
        return [params["n"], ctx.step("now", time.time)]

    app.start_worker(concurrency=1, batch_size=setup.claim, poll_interval=setup.poll)


def worker(pipe, url, setup):
    for _ in range(setup.loops - 1):
        threading.Thread(target=work, args=(url, setup), daemon=True).start()
    pipe.send("ready")
    work(url, setup)


def measure(workload, db):
    setup = SETUPS[workload]
    if db.far and workload != "latency":
        setup = replace(setup, loops=FAR_LOOPS, claim=8)
    init = [Path(sys.executable).with_name("absurdctl"), "init", "-d", db.url]
    subprocess.run(init, check=True, stdout=subprocess.DEVNULL)
    conn = psycopg.connect(db.url, autocommit=True)
    client = Absurd(conn, queue_name="bench")
    client.create_queue()

    def spawn(task, n, arg):
        return client.spawn(task, {"n": n, "arg": arg}, queue="bench")["task_id"]

    def start(task, numbers, arg):
        for batch in harness.batches(len(numbers)):
            with conn.transaction():
                for place in batch:
                    spawn(task, numbers[place], arg)

    def send(batch):
        with conn.transaction():
            for n in batch:
                client.emit_event(f"go:{n}", n + 1)

    def call(n):
        task = spawn("chain", n, STEPS["latency"])
        while client.fetch_task_result(task).state != "completed":
            time.sleep(0.001)

    with conn, harness.processes(setup.processes, worker, db.url, setup) as (_, pids):
        outputs = partial(db.value, RESULTS)
        peer = Peer(pids, start, send, call, outputs, COMPLETED, SLEEPING, LAST_COMPLETION)
        return drive(peer, workload, setup.workflows, db)
