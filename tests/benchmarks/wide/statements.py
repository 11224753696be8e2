"""Where the time of one run on an idle system goes."""

import asyncio
from collections import defaultdict
from statistics import median
from time import perf_counter
from uuid import uuid4

from durable.machine.records import Ending, Status
from durable.store import claims, leases
from durable.store.commits import Commit, Move, commit
from durable.store.database import FIXED_PLANS, Database
from durable.store.location import locate
from tests.benchmarks import harness, shop
from tests.benchmarks.wide.bench import say, scenario

INSERT = "INSERT INTO effects VALUES ($1, $2)"


@scenario
async def statements(bench):
    client, seconds, worker = bench.client, defaultdict(list), str(uuid4())
    store = Database(locate(bench.db.url, "durable"), settings=FIXED_PLANS)
    await leases.renew(store, leases.Registration(worker, "benchmark", 600, [""]))
    await client.publish("line", shop.line("bench.add", 3))

    async def time(what, call):
        began = perf_counter()
        answer = await call
        seconds[what].append(perf_counter() - began)
        return answer

    for n in range(300):
        await asyncio.sleep(harness.idle_gap())
        instance = await time("Start", client.start("line", n))
        (claim,) = await time("Claim", claims.claim(store, worker, [""], 200, ""))
        steps = [Commit(claim.id, claim.epoch, seq, seq + 1, "[]", "s0") for seq in (1, 2, 3)]
        steps[-1].move, steps[-1].ending = Move.END, Ending(Status.COMPLETED, "s0", n)
        for step in steps:
            await time(f"Commit step {step.seq}", commit(store, [step]))
        harness.check([await time("Read the result", instance.result())], [n])
        await asyncio.sleep(harness.idle_gap())
        for place, db in enumerate([client._session.db, store, store, store, store], 1):
            await time(f"A one-row INSERT in place {place}", db.fetch(INSERT, n, place))
    await store.close()
    for what, each in seconds.items():
        say(what, f"{1000 * median(each):.2f} ms")
