"""Generated graphs under generated interleavings keep the guarantees after every move.

`make model` makes the search a long one, and also takes each fence away to see it missed.
"""

import json
import os
import random
from uuid import uuid4

import asyncpg
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from durable import Client
from durable.store import agenda, commits, events, markers
from tests.model.checks import Checker
from tests.model.world import World
from tests.support import generated
from tests.support.graphs import chain, node

LONG = "DURABLE_TEST_EXAMPLES" in os.environ
WEIGHTS = {"go_on": 14, "claim": 7, "serve": 4, "lose_lease": 3, "signal": 3, "lose_reply": 2}
WEIGHTS |= {"pass_time": 2, "keep_up": 1, "pause": 1, "fork": 0.5, "cancel": 0.3}


def moves_from(seed):
    draw = random.Random(seed)
    names = draw.choices(list(WEIGHTS), list(WEIGHTS.values()), k=60)
    return [(name, draw.randrange(60)) for name in names]


async def play(url, graph, input, moves, prepare="SELECT"):
    schema = f"model_{uuid4().hex[:12]}"
    async with Client(url, schema=schema) as client:
        await client.migrate()
    db = await asyncpg.connect(url, server_settings={"search_path": schema})
    try:
        await db.execute(prepare)
        async with World(db, schema).running(url) as world:
            checker = Checker(world)
            await world.start(graph, input)
            for name, n in moves:
                await getattr(world, name)(n)
                await world.until_still()
                await checker.after_a_move()
            await finish(world, checker)
    finally:
        await db.execute(f"DROP SCHEMA {schema} CASCADE")
        await db.close()


async def finish(world, checker):
    """Let everything happen that can, with no more faults."""
    await world.pause(0)
    for _ in range(2_000):
        await world.serve(0)
        await world.claim(2)
        await world.until_still()
        busy = bool(world.gates)
        while world.gates:
            await world.go_on(0)
            await world.until_still()
        await checker.after_a_move()
        todo = await agenda.read(world.store, [], [])
        due = any(map(todo.is_due, todo.duties))
        if not (busy or due or await world.db.fetchval("SELECT count(ready_at) FROM queue")):
            checker.at_rest()
            if not await world.pass_time(0):
                break
    checker.at_the_end()


@settings(
    max_examples=int(os.environ.get("DURABLE_TEST_EXAMPLES", "12")),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(workflow=generated.workflows(depth=1), seed=st.integers(0, 2**32))
async def test_the_guarantees_hold_after_every_move(url, workflow, seed):
    graph = json.loads(json.dumps(workflow.graph).replace('"since": "wait", ', ""))
    await play(url, graph, workflow.input, moves_from(seed))


# Each is a statement, and what to leave out of it.
FENCES = {
    "a commit's epoch": (commits, "_COMMIT", "AND epoch = b.epoch AND seq", "AND seq"),
    "a commit's sequence number": (commits, "_COMMIT", " AND seq = b.seq", ""),
    "a commit's mail counter": (commits, "_COMMIT", "AND mail = coalesce(b.mail, mail)", ""),
    "a checkpoint's epoch": (markers, "_CHECKPOINT", "epoch = $2", "$2::bigint > 0"),
    "a look's consumptions": (events, "_LOOK", "AND event_id = e.id", "AND false"),
    "a once's epoch": ("finish_once", "epoch = held_epoch AND seq = held_seq", "true"),
    "a once's marker": ("begin_once", "RETURN false", "RETURN true"),
}  # fmt: skip
REWRITE = """
DO $$ BEGIN EXECUTE replace(pg_get_functiondef('{}'::regproc), '{}', '{}'); END $$
"""


@pytest.mark.skipif(not LONG, reason="It is part of `make model`.")
@pytest.mark.parametrize("fence", [None, *FENCES])
async def test_each_fence_is_missed_when_it_is_taken_away(url, monkeypatch, fence):
    prepare = "SELECT"
    match FENCES.get(fence):
        case module, name, old, new:
            assert old in getattr(module, name)
            statement = getattr(module, name).replace(old, new).replace(" AND NOT spent", "")
            monkeypatch.setattr(module, name, statement)
            monkeypatch.setattr(commits, "_statement", commits._statement.__wrapped__)
        case function, old, new:
            prepare = REWRITE.format(function, old, new)
    echo, wait = {"n": 1, "fails_on": None}, {"event": "go", "timeout": "1h"}
    kinds = [("gen.echo", echo), ("wait", wait), ("wait", wait)] * 2
    graph = chain(*(node(f"n{i}", *kind) for i, kind in enumerate(kinds)))
    graph["edges"] += [
        e | {"outcome": "timed_out"} for e in graph["edges"] if e["outcome"] != "next"
    ]
    breaches = []
    try:
        for seed in range(100 if fence else 20):
            await play(url, graph, None, moves_from(seed), prepare)
    except* AssertionError as failures:
        breaches.append(failures)
        print(f"Seed {seed}: {failures!r}")
    assert bool(breaches) == (fence is not None)
