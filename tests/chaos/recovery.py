"""`python -m tests.chaos.recovery`: how soon work goes on after each kind of failure."""

import asyncio
import sys
from random import random
from statistics import median
from time import monotonic

from durable import Client
from durable.runtime.engine import DEFAULT_LEASE
from tests.chaos.driver import insist
from tests.chaos.rig import private_rig, unwind_on_sigterm
from tests.support.graphs import chain, node
from tests.support.trial_app import APP, app

ROUNDS = 3


async def takeover(rig, client, end):
    """From the signal until another worker is in the same step. The step outlasts any grace."""
    trial = rig.processes.trial
    first = await rig.processes.start(APP, "--grace", 0)
    instance = await client.start("held")
    await trial.reached("began", instance=instance.id)
    second = await rig.processes.start(APP, "--grace", 0)
    await asyncio.sleep(random())  # Anywhere between two renewals.
    began = monotonic()
    getattr(first, end)()
    await trial.reached("began", instance=instance.id, pid=second.pid)
    seconds = monotonic() - began
    await instance.terminate()
    second.terminate()
    await second.exited()
    return seconds


async def restart(rig, client):
    """From the database's return until a worker that was left alone has run a new instance."""
    worker = await rig.processes.start(APP)
    await asyncio.to_thread(rig.database.stop, immediate=True)
    await asyncio.sleep(2 + random())
    await asyncio.to_thread(rig.database.start)
    began = monotonic()
    await (await insist(lambda: client.start("free"))).result(60)
    seconds = monotonic() - began
    worker.terminate()
    await worker.exited()
    return seconds


async def measure(rig):
    missed = False
    async with Client(rig.url, app=app) as client:
        await client.migrate()
        await client.publish("held", chain(node("step", "trial.work", {"hold": "began"})))
        await client.publish("free", chain(node("step", "trial.work")))
        for name, limit, once in (
            ("kill -9", DEFAULT_LEASE + 2, lambda: takeover(rig, client, "kill")),
            ("SIGTERM", 1, lambda: takeover(rig, client, "terminate")),
            ("database restart", 2, lambda: restart(rig, client)),
        ):
            taken = [await once() for _ in range(ROUNDS)]
            figures = f"median {median(taken):5.2f} s, worst {max(taken):5.2f} s"
            print(f"{name:17} {figures}, limit {limit:g} s", flush=True)
            missed |= max(taken) > limit
    return missed


if __name__ == "__main__":
    unwind_on_sigterm()
    with private_rig() as rig:
        sys.exit(asyncio.run(measure(rig)))
