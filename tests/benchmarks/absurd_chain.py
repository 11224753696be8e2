"""`chain` on Absurd, in the fastest set-up found for it: its sync API, in two processes."""

import multiprocessing
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import psycopg
from absurd_sdk import Absurd

from tests.benchmarks.workload import STEPS, WARM_UP, check

PROCESSES, LOOPS, CLAIM, POLL, BATCH = 2, 2, 16, 0.05, 100

COMPLETED = "SELECT count(*) FROM absurd.t_bench WHERE state = 'completed'"
SECONDS_SINCE = "SELECT extract(epoch FROM max(completed_at) - %s)::float8 FROM absurd.r_bench"
RESULTS = """
SELECT completed_payload FROM absurd.t_bench
WHERE (params->>'x')::int >= 0 ORDER BY (params->>'x')::int
"""


def add(x):
    return x + 1


def work(url):
    app = Absurd(psycopg.connect(url, autocommit=True), queue_name="bench")

    @app.register_task("chain")
    def chain(params, ctx):
        x = params["x"]
        for _ in range(STEPS):
            x = ctx.step("add", partial(add, x))
        return x

    app.start_worker(concurrency=1, batch_size=CLAIM, poll_interval=POLL)


def worker(url, ready):
    for _ in range(LOOPS - 1):
        threading.Thread(target=work, args=(url,), daemon=True).start()
    ready.wait()
    work(url)


def measure(url, workflows):
    init = [Path(sys.executable).with_name("absurdctl"), "init", "-d", url]
    subprocess.run(init, check=True, stdout=subprocess.DEVNULL)
    spawn = multiprocessing.get_context("spawn")
    ready = spawn.Barrier(PROCESSES + 1)
    workers = [spawn.Process(target=worker, args=(url, ready)) for _ in range(PROCESSES)]
    with psycopg.connect(url, autocommit=True) as conn:
        client = Absurd(conn, queue_name="bench")
        client.create_queue()
        for process in workers:
            process.start()
        try:
            ready.wait(60)
            return drive(conn, client, workflows)
        finally:
            for process in workers:
                process.kill()
                process.join()


def drive(conn, client, workflows):
    def start(numbers):
        with conn.transaction():
            for x in numbers:
                client.spawn("chain", {"x": x}, queue="bench")

    def until_completed(count):
        give_up = time.monotonic() + 120
        while conn.execute(COMPLETED).fetchone()[0] < count:
            if time.monotonic() > give_up:
                raise SystemExit("Absurd did not finish.")
            time.sleep(0.25)

    start(range(-WARM_UP, 0))
    until_completed(WARM_UP)
    (began,) = conn.execute("SELECT clock_timestamp()").fetchone()
    for first in range(0, workflows, BATCH):
        start(range(first, min(first + BATCH, workflows)))
    until_completed(WARM_UP + workflows)
    check([result for (result,) in conn.execute(RESULTS)], workflows)
    return conn.execute(SECONDS_SINCE, [began]).fetchone()[0]
