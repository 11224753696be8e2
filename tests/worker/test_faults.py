"""What a worker does about handlers, deployments and connections that misbehave."""

import pytest

from durable import InstanceFailed
from tests.support.graphs import node
from tests.support.proxy import LossyProxy
from tests.support.trial_app import APP, empty
from tests.support.waiting import until


async def test_an_old_worker_leaves_an_unknown_step_type_for_one_that_has_it(processes, begin, db):
    await processes.start("tests.support.trial_app:empty")
    instance = await begin(node("step", "trial.work"))
    await until(lambda: db.fetchval("SELECT step_type = 'trial.work' FROM queue"))
    assert 'No live worker serves the step type "trial.work"' in (await instance.describe()).why

    await processes.start(APP)
    assert (await instance.result(30))["attempt"] == 1


async def test_blocking_the_loop_for_longer_than_the_lease_reruns_nothing(
    processes, trial, begin, start_worker
):
    worker = await processes.start(APP, "--lease", 2)
    await start_worker(empty, roles=["timers"])  # It would take back a lease that lapsed.
    neighbour = await begin(node("neighbour", "trial.work", {"hold": "began"}))
    await trial.reached("began")
    blocker = await begin(node("blocker", "trial.block", {"seconds": 4}))
    await blocker.result(30)
    trial.release()

    assert (await neighbour.result(30))["attempt"] == 1
    assert len(trial.notes("blocking")) == len(trial.notes("began")) == 1
    assert "The step trial.block is blocking the event loop" in worker.log
    assert f"instance_id={blocker.id}" in worker.log
    assert "time.sleep(" in worker.log


async def test_a_loop_blocked_past_the_steps_timeout_gives_up_its_lease(
    processes, trial, begin, start_worker
):
    await processes.start(APP, "--lease", 0.5)
    instance = await begin(node("step", "trial.block", {"seconds": 600}, timeout=0.5))
    await trial.reached("blocking")
    await start_worker(empty)

    async def interrupted():
        return (await instance.steps())[1].status == "interrupted"

    await until(interrupted)


async def test_a_step_that_keeps_killing_its_process_runs_alone_then_fails(
    processes, trial, begin, client, db
):
    neighbours = [await begin(node("neighbour", "trial.neighbour")) for _ in range(3)]
    killer = await begin(node("killer", "trial.kill"))
    for _ in range(5):
        assert await processes.spawn(APP).exited() == -9
        await db.execute("DELETE FROM workers")  # Spares the wait for its lease to lapse.
    await processes.start(APP)

    with pytest.raises(InstanceFailed) as failed:
        await killer.result(30)
    assert failed.value.code == "lease_expired"
    assert [await neighbour.result(30) for neighbour in neighbours] == ["finished"] * 3
    beside = [note.neighbours for note in trial.notes("killing")]
    assert (beside[0], beside[3:]) == (3, [0, 0])


async def test_a_worker_listens_again_when_its_connection_is_killed(processes, begin, db, schema):
    await processes.start(APP)
    listening = f"SELECT pid FROM pg_stat_activity WHERE query LIKE 'LISTEN \"{schema} work%'"
    first = await until(lambda: db.fetchval(listening))
    await db.execute("SELECT pg_terminate_backend($1)", first)

    assert (await (await begin(node("step", "trial.work"))).result(30))["attempt"] == 1
    await until(lambda: db.fetchval(f"{listening} AND pid <> $1", first))


async def test_a_worker_that_is_refused_listen_works_by_polling(url, processes, begin):
    async with LossyProxy(url) as proxy:
        proxy.rewrite(b"LISTEN ", b"REFUSE ")
        worker = await processes.start(APP, "--database", proxy.url)
        await worker.logged("found by polling")

        assert (await (await begin(node("step", "trial.work"))).result(30))["attempt"] == 1


async def test_an_instance_that_a_worker_holds_without_knowing_is_handed_back(processes, begin, db):
    """This is what a claim whose reply was lost leaves behind."""
    instance = await begin(node("step", "trial.work"))
    await db.execute("UPDATE queue SET ready_at = NULL")
    await processes.start(APP)
    await db.execute("UPDATE queue SET worker_id = (SELECT id FROM workers)")

    assert (await instance.result(30))["attempt"] == 1
