import signal

from tests.support.graphs import START, chain, graph, node, ref
from tests.support.trial_app import APP
from tests.support.waiting import failure_of, until

NAMES = "abc"
POINTS = ("before once", "inside once", "after once")


def saga(held_step, point):
    """Books a, b and c, then fails. The first attempt of one step stops at a point."""

    def config(entry):
        return {"entry": entry, "hold": point if entry == held_step else None}

    steps = [
        node(
            n,
            "trial.enter",
            config(n),
            compensate={"type": "trial.enter", "config": config(f"-{n}")},
        )
        for n in NAMES
    ]
    lost = node("lost", "end", {"status": "failed"})
    return graph([START, *steps, lost], ["start a", "a b", "b c", "c lost"])


async def test_a_saga_killed_at_any_point_undoes_each_effect_once_in_reverse(
    client, db, processes, trial
):
    await db.execute("CREATE TABLE entries (id serial, instance text, entry text)")
    order = [*NAMES, *(f"-{name}" for name in reversed(NAMES))]
    worker = await processes.start(APP, "--lease", 2, "--once-connections", 20)
    sagas = []
    for step, point in ((step, point) for step in order for point in POINTS):
        await client.publish("saga", saga(step, point))
        sagas.append(await client.start("saga"))
    await trial.reached("held", times=len(sagas))
    worker.send_signal(signal.SIGKILL)
    await processes.start(APP)

    for instance in sagas:
        assert (await failure_of(instance)).code == "ended_by_graph"
        assert [s.status for s in await instance.steps()].count("interrupted") == 1
        entries = "SELECT array_agg(entry ORDER BY id) FROM entries WHERE instance = $1"
        assert await db.fetchval(entries, instance.id) == order


async def test_a_map_of_ten_thousand_keeps_its_order_when_a_worker_is_killed(client, db, processes):
    each = {
        "items": ref("input"),
        "graph": chain(node("a", "trial.echo", {"n": ref("input.item")})),
    }
    await client.publish("import", chain(node("each", "map", each)))
    doomed = await processes.start(APP, "--lease", 2)
    instance = await client.start("import", list(range(10_000)))
    await until(lambda: db.fetchval("SELECT count(*) > 2000 FROM instances"), seconds=90)
    doomed.send_signal(signal.SIGKILL)
    assert (await instance.describe()).status == "waiting"
    await processes.start(APP)
    assert await instance.result(100) == {"results": list(range(10_000)), "errors": []}
    assert await db.fetchval("SELECT count(*) FROM instances") == 10_001
