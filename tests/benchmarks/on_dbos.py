"""The workloads on DBOS, each in the fastest set-up found for it.

Its workflows are mostly called inside its workers, which is faster than its queues.
"""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import sqlalchemy as sa
import uvloop
from dbos import (
    DBOS,
    DBOSClient,
    SendMessage,
    SetWorkflowID,
    SQLAlchemyDatasource,
    run_dbos_database_migrations,
)

from tests.benchmarks import harness
from tests.benchmarks.harness import STEPS
from tests.benchmarks.peers import Peer, drive

COMPLETED = "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'"
PARKED = "SELECT count(*) FROM dbos.operation_outputs WHERE function_name = 'DBOS.sleep'"
LAST_COMPLETION = "SELECT max(completed_at)::float8 / 1000 FROM dbos.workflow_status"
INSERT = sa.text("INSERT INTO effects VALUES (:n, :step)")
POOL = {"pool_size": 20, "max_overflow": 0, "pool_pre_ping": False}


@dataclass(frozen=True)
class Setup:
    workflows: int
    processes: int = 2
    at_once: int = 8
    threads: int = 4
    """For the database calls of async workflows."""
    waits: bool = False
    """Its workflows park, so they are async and started in the background."""


SETUPS = {
    "chain": Setup(700, processes=1, at_once=4),
    "once": Setup(350, at_once=3),
    "signal": Setup(1_800, waits=True),
    "latency": Setup(150, processes=1),
    "timers": Setup(harness.TIMERS, waits=True),
}


def launch(url, threads):
    config = {
        "name": "bench",
        "system_database_url": url,
        "application_version": "1",
        "executor_id": str(os.getpid()),
        "db_engine_kwargs": POOL,
        "max_executor_threads": threads,
        "enable_otlp": False,
        "log_level": "WARNING",
    }
    DBOS(config=config)
    DBOS.launch()


def calling_worker(pipe, url, setup):
    source = SQLAlchemyDatasource.create(url, POOL, run_migrations=False)

    @DBOS.step()
    def add(x):
        return x + 1

    @source.transaction(isolation_level="READ COMMITTED")
    def insert(n, step):
        return source.sql_session().execute(INSERT, {"n": n, "step": step}).rowcount

    @DBOS.workflow(name="chain")
    def chain(x, steps):
        for _ in range(steps):
            x = add(x)
        return x

    @DBOS.workflow(name="once")
    def once(n, steps):
        return n + sum(insert(n, step) for step in range(steps))

    def call(n):
        with SetWorkflowID(str(n)):
            {"chain": chain, "once": once}[name](n, arg)

    launch(url, None)
    with ThreadPoolExecutor(setup.at_once) as pool:
        while True:
            pipe.send("ready")
            name, numbers, arg = pipe.recv()
            list(pool.map(call, numbers))


async def serve_waits(pipe, url, setup):
    @DBOS.step()
    async def now():
        return time.time()

    @DBOS.workflow(name="chain")
    async def warm_up(n, steps):
        return await now()

    @DBOS.workflow(name="signal")
    async def signal(n, timeout):
        return await DBOS.recv_async(timeout_seconds=timeout)

    @DBOS.workflow(name="timers")
    async def timers(n, deadline):
        await DBOS.sleep_async(deadline - time.time())
        return n, await now()

    async def start_each(numbers):
        for n in numbers:
            with SetWorkflowID(str(n)):
                flow = {"chain": warm_up, "signal": signal, "timers": timers}[name]
                await DBOS.start_workflow_async(flow, n, arg)

    launch(url, setup.threads)
    reader = ThreadPoolExecutor(1)
    while True:
        pipe.send("ready")
        name, numbers, arg = await asyncio.get_running_loop().run_in_executor(reader, pipe.recv)
        shared = iter(numbers)
        await asyncio.gather(*(start_each(shared) for _ in range(setup.at_once)))


def waiting_worker(pipe, url, setup):
    uvloop.run(serve_waits(pipe, url, setup))


def measure(workload, db):
    setup = SETUPS[workload]
    if db.far and workload != "latency":  # Each thread then spends most of its time waiting.
        setup = replace(setup, processes=2, at_once=16, threads=16)
    run_dbos_database_migrations(db.url)
    SQLAlchemyDatasource.migrate(db.url)
    engine = sa.create_engine(sa.make_url(db.url).set(drivername="postgresql+psycopg"))
    client = DBOSClient(system_database_engine=engine, application_name="bench")
    if workload == "latency":
        client.register_queue("bench", polling_interval_sec=0.001)

    def submit(name, numbers, arg):
        shares = {p: [n for n in numbers if n % len(pipes) == k] for k, p in enumerate(pipes)}
        busy = [pipe for pipe, share in shares.items() if share]
        for pipe in busy:
            pipe.send((name, shares[pipe], arg))
        for pipe in busy:
            pipe.recv()

    def send(batch):
        client.send_bulk([SendMessage(str(n), n + 1) for n in batch])

    def call(n):
        options = {"workflow_name": "chain", "queue_name": "bench", "workflow_id": str(n)}
        client.enqueue(options, n, STEPS["latency"]).get_result(polling_interval_sec=0.001)

    def outputs():
        found = {int(w.workflow_id): w.output for w in client.list_workflows(load_input=False)}
        return [found[n] for n in range(setup.workflows)]

    worker, pinned = waiting_worker if setup.waits else calling_worker, workload == "latency"
    with harness.processes(setup.processes, worker, db.url, setup, pinned=pinned) as (pipes, pids):
        peer = Peer(pids, submit, send, call, outputs, COMPLETED, PARKED, LAST_COMPLETION)
        return drive(peer, workload, setup.workflows, db)
