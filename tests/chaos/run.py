"""One chaos run: the load and the faults together, and then the audit."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from time import monotonic

import asyncpg

from durable import Client
from tests.chaos import shop
from tests.chaos.audit import audit
from tests.chaos.driver import Driver
from tests.chaos.faults import Faults
from tests.support.proxy import LossyProxy

_MOST_AT_ONCE = 1_500


@dataclass(frozen=True)
class Outcome:
    cases: list
    struck: Counter
    figures: dict
    found: list
    seconds: float


async def open_shop(rig):
    db = await asyncpg.connect(rig.url)
    await db.execute(shop.LEDGER)
    await db.close()
    async with Client(rig.url, app=shop.app) as client:
        await client.migrate()
        for key, graph in shop.GRAPHS.items():
            await client.publish(key, graph)


async def audited(rig, cases):
    db = await asyncpg.connect(rig.url)
    try:
        async with Client(rig.url) as client:
            return await audit(cases, client, db)
    finally:
        await db.close()


async def run_chaos(
    rig, *, instances, faults, seed, workers=3, minutes=60, patience=180, report=None
):
    """The load goes on until it has had both its `instances` and its `faults`, or `minutes`."""
    await open_shop(rig)
    async with (
        LossyProxy(rig.url) as relay,
        LossyProxy(rig.url) as driver_relay,
        Client(driver_relay.url) as client,
    ):
        driver = Driver(client, seed, patience)
        trouble = Faults(rig, workers, relay, driver_relay, seed, patience)
        await asyncio.gather(*(post.fill() for post in trouble.posts))
        began = monotonic()

        def wanted():
            short = len(driver.cases) < instances or trouble.struck.total() < faults
            return short and monotonic() - began < minutes * 60

        async with asyncio.TaskGroup() as group:
            group.create_task(trouble.run(faults, lambda: len(driver.cases) / instances, wanted))
            load = group.create_task(driver.run(wanted, min(instances // 5 + 1, _MOST_AT_ONCE)))
            while not (await asyncio.wait([load], timeout=15))[0]:
                if report:
                    report(monotonic() - began, len(driver.cases), trouble.struck.total())
        seconds = monotonic() - began
        trouble.dismiss_workers()
        found, figures = await audited(rig, driver.cases)
    found += trouble.found + [("a worker logged a traceback", text) for text in rig.tracebacks()]
    return Outcome(driver.cases, trouble.struck, figures, found, seconds)
