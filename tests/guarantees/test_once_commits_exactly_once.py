"""Guarantee 4: the writes of a `ctx.once` commit exactly once."""

import signal

from tests.support.graphs import node
from tests.support.proxy import LossyProxy
from tests.support.trial_app import APP
from tests.support.waiting import until


async def test_once_commits_once_whether_a_kill_comes_before_inside_or_after_it(
    processes, trial, begin, ledger, db
):
    booked_by = {"before once": 2, "inside once": 2, "after once": 1}
    instances = {
        point: await begin(node(point.split()[0], "trial.book", {"hold": point}))
        for point in booked_by
    }
    victim = await processes.start(APP, "--lease", 1)
    for point, instance in instances.items():
        await trial.reached(point, instance=instance.id)
    victim.kill()
    trial.release(2)
    await processes.start(APP)

    for point, instance in instances.items():
        assert await instance.result(30) == {"attempt": 2, "booked_by": booked_by[point]}
        entries = await db.fetch("SELECT attempt FROM ledger WHERE instance = $1", instance.id)
        assert [entry[0] for entry in entries] == [booked_by[point]]


async def test_a_worker_frozen_inside_once_neither_blocks_its_successor_nor_commits(
    processes, trial, begin, ledger
):
    instance = await begin(node("step", "trial.book", {"hold": "inside once"}))
    sleeper = await processes.start(APP, "--lease", 1)
    await trial.reached("inside once")
    sleeper.send_signal(signal.SIGSTOP)
    await sleeper.frozen()
    trial.release(1)
    trial.release(2)
    await processes.start(APP)
    assert await instance.result(30) == {"attempt": 2, "booked_by": 2}

    sleeper.send_signal(signal.SIGCONT)
    sleeper.terminate()  # It ends its attempt, one way or another, before it exits.

    assert await sleeper.exited() == 0
    assert await ledger() == [2]
    assert trial.notes("after once", attempt=1) == []


async def test_a_once_that_loses_its_instance_midway_is_rolled_back(
    processes, trial, begin, ledger, db
):
    await begin(node("step", "trial.book", {"hold": "inside once"}))
    sleeper = await processes.start(APP, "--lease", 60)
    await trial.reached("inside once")
    async with db.transaction():
        # A takeover in progress, which the worker cannot see until it has committed.
        await db.execute("UPDATE queue SET epoch = nextval('epochs'), worker_id = NULL")
        trial.release(1)
        blocked = "SELECT true FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        await until(lambda: db.fetchval(blocked))
    sleeper.terminate()

    assert await sleeper.exited() == 0
    assert await ledger() == []


async def test_a_once_whose_commit_reply_is_lost_is_not_run_again(
    url, processes, trial, begin, ledger
):
    async with LossyProxy(url) as proxy:
        await processes.start(APP, "--database", proxy.url)
        proxy.lose_reply_to(b"finish_once(")
        instance = await begin(node("step", "trial.book"))

        assert await instance.result(30) == {"attempt": 1, "booked_by": 1}
    assert proxy.lost == 1
    assert len(trial.notes("inside once")) == 1
    assert await ledger() == [1]
