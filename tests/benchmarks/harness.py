"""What every side of the comparison shares: the workloads' shapes, a database, and checking.

| Workload | What is timed |
|---|---|
| chain | Workflows of ten steps, each adding one; first start to last completion |
| once | Workflows of three steps, each inserting a row exactly once; the same |
| signal | Parked workflows, each sent its event; first send to last completion |
| latency | One workflow of three steps on an idle system, from the client and back |
| timers | 1,000 timers due at one instant; how late the step after each runs |
"""

import math
import multiprocessing
import os
import random
import time
from contextlib import contextmanager
from importlib import import_module
from urllib.parse import urlsplit

import psutil
import psycopg

STEPS = {"chain": 10, "once": 3, "latency": 3}
WARM_UP = range(-20, 0)
BATCH = 100
"""Starts or events in one transaction."""
TIMERS = 1_000
TIMER_PACE = 1 / 150  # So that a queue of starts cannot shift anyone's deadline.


class Database:
    """A fresh database, with the application's table `effects`."""

    def __init__(self, url, conn, far):
        self.url = url
        self.far = far
        self.conn = conn

    def value(self, statement):
        return self.conn.execute(statement).fetchone()[0]

    def until(self, statement, count):
        give_up = time.monotonic() + 180
        while (seen := self.value(statement)) < count:
            if time.monotonic() > give_up:
                raise TimeoutError(f"Only {seen} of {count}: {statement}")
            time.sleep(0.25)

    def check_effects(self, workflows):
        check(
            [self.value("SELECT count(*) FROM effects WHERE wf >= 0")], [workflows * STEPS["once"]]
        )


@contextmanager
def fresh_database(admin_url, far=False):
    name = f"bench_{os.getpid()}"
    url = urlsplit(admin_url)._replace(path=f"/{name}").geturl().replace(":/b", ":///b")
    with psycopg.connect(admin_url, autocommit=True) as admin:
        for setting in ("fsync", "synchronous_commit"):
            if admin.execute(f"SHOW {setting}").fetchone() == ("off",):
                raise SystemExit(f"{setting} is off, so no step would be durable.")
        admin.execute(f"CREATE DATABASE {name}")
        try:
            with psycopg.connect(url, autocommit=True) as conn:
                conn.execute("CREATE TABLE effects (wf int, step int, PRIMARY KEY (wf, step))")
                admin.execute("CHECKPOINT")
                yield Database(url, conn, far)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def processes(count, target, *arguments, pinned=False):
    """Run `target(pipe, *arguments)` in each. Yields pipes and ids once all have sent."""
    spawn, children, pipes = multiprocessing.get_context("spawn"), [], []
    try:
        for _ in range(count):
            ours, theirs = spawn.Pipe()
            children.append(spawn.Process(target=target, args=(theirs, *arguments), daemon=True))
            children[-1].start()
            theirs.close()
            pipes.append(ours)
            if pinned and hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(children[-1].pid, [0])
        for pipe in pipes:
            pipe.recv()
        yield pipes, [child.pid for child in children]
    finally:
        for child in children:
            child.kill()
            child.join()


def measure(side, workload, admin_url, far):
    with fresh_database(admin_url, far) as db:
        return import_module(f"tests.benchmarks.on_{side.lower()}").measure(workload, db)


def batches(count, size=BATCH):
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


def check(results, expected):
    if list(results) != list(expected):
        raise RuntimeError(f"Wrong results: {len(results)} of {len(expected)}, from {results[:5]}.")


def idle_gap():
    """Seconds to pause between runs, at random, so that they keep no phase with a poller."""
    return random.uniform(0.005, 0.015)


def idle_percent(pids, seconds=5):
    """Return the share of one core that these processes use with nothing to do."""

    def used():
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)

    before = used()
    time.sleep(seconds)
    return 100 * (used() - before) / seconds


def percentiles(seconds):
    ordered = sorted(seconds)
    return {f"p{q}": 1000 * ordered[math.ceil(q * len(ordered) / 100) - 1] for q in (50, 99)}


def timer_schedule(far):
    """Return the common deadline, and each timer's number with the time to start it."""
    now, pace = time.time(), TIMER_PACE * (4 if far else 1)
    return now + TIMERS * pace + 2, [(n, now + n * pace) for n in range(TIMERS)]


def seconds_until(instant):
    return max(0, instant - time.time())


def lateness(results, deadline):
    """Summarise the pairs of number and waking time that the timer workflows returned."""
    check([number for number, _ in results], range(TIMERS))
    if min(woke for _, woke in results) < deadline - 0.005:
        raise RuntimeError("A timer fired early.")
    return percentiles([woke - deadline for _, woke in results])
