"""Driving a peer through a workload, and checking what it gives."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from tests.benchmarks import harness
from tests.benchmarks.harness import STEPS, WARM_UP, check


@dataclass(frozen=True)
class Peer:
    """A peer whose workers are running. `completed`, `parked` and `last_completion` are SQL."""

    pids: list[int]
    start: Callable
    """Takes a workflow's name, the numbers to start it for, and its one other argument."""
    send: Callable
    """Sends each of a batch of numbers its event."""
    call: Callable
    """Runs the latency workflow for a number, from the client and back."""
    outputs: Callable
    completed: str
    parked: str
    last_completion: str


def drive(peer, workload, count, db):
    def round_trip(n):
        time.sleep(harness.idle_gap())
        began = time.perf_counter()
        peer.call(n)
        return time.perf_counter() - began

    def until_parked():
        db.until(peer.parked, count)
        db.conn.execute("ANALYZE")

    def results():
        db.until(peer.completed, count + len(WARM_UP))
        return peer.outputs()

    peer.start("once" if workload == "once" else "chain", WARM_UP, 3)
    db.until(peer.completed, len(WARM_UP))
    steps = STEPS.get(workload, 1)

    if workload == "latency":
        seconds = [round_trip(n) for n in range(count)]
        check(results(), [n + steps for n in range(count)])
        return harness.percentiles(seconds) | {"idle": harness.idle_percent(peer.pids)}

    if workload == "timers":
        deadline, schedule = harness.timer_schedule(db.far)
        for n, at in schedule:
            time.sleep(harness.seconds_until(at))
            peer.start("timers", [n], deadline)
        until_parked()
        time.sleep(harness.seconds_until(deadline + 1))
        return harness.lateness(results(), deadline)

    if workload == "signal":
        peer.start("signal", range(count), 600)
        until_parked()
        began = time.time()
        for batch in harness.batches(count):
            peer.send(batch)
    else:
        began = time.time()
        peer.start(workload, range(count), steps)
    check(results(), [n + steps for n in range(count)])
    if workload == "once":
        db.check_effects(count)
    return {"rate": count * steps / (db.value(peer.last_completion) - began)}
