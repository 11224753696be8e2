"""Guarantee 2: every state change happens once, and an attempt without its lease makes none."""

import signal

import pytest

from tests.support.graphs import node
from tests.support.proxy import LossyProxy
from tests.support.trial_app import APP
from tests.support.waiting import until


@pytest.fixture
def wake_after_takeover(processes, trial, begin):
    """Freezes a worker in mid-step, and wakes it while its successor is in that same step."""

    async def run(then):
        instance = await begin(node("step", "trial.freeze", {"then": then}))
        sleeper = await processes.start(APP, "--lease", 1)
        await sleeper.frozen()
        await processes.start(APP)
        await trial.reached("began", attempt=2)
        sleeper.send_signal(signal.SIGCONT)
        return instance, sleeper

    return run


async def attempts(instance):
    return [(s.attempt, s.status) for s in await instance.steps() if s.node == "step"]


async def test_a_worker_that_wakes_after_a_takeover_records_no_result(wake_after_takeover, trial):
    instance, sleeper = await wake_after_takeover("return")
    await sleeper.logged("taken over")
    trial.release(2)

    assert await instance.result(30) == "successor"
    assert await attempts(instance) == [(1, "interrupted"), (2, "completed")]


async def test_a_worker_that_wakes_after_a_takeover_records_no_checkpoint(
    wake_after_takeover, trial, db
):
    await wake_after_takeover("progress")

    assert (await trial.reached("tried")).refused
    assert await db.fetch("SELECT * FROM checkpoints") == []


async def test_a_worker_that_wakes_after_a_takeover_records_no_once(
    wake_after_takeover, trial, ledger
):
    await wake_after_takeover("once")

    assert (await trial.reached("tried")).refused
    assert await ledger() == []


async def test_the_epoch_alone_fences_a_worker_whose_successor_has_recorded_nothing(
    processes, trial, begin, ledger, db
):
    instances = [
        await begin(node(then, "trial.freeze", {"then": then}))
        for then in ("return", "progress", "once")
    ]
    sleeper = await processes.start(APP, "--lease", 1, "--concurrency", 1)
    reaper = await processes.start(APP, "--roles", "timers")

    for count, instance in enumerate(instances, 1):
        await trial.reached("began", instance=instance.id)
        await sleeper.frozen()
        await until(lambda count=count: reaper.log.count("Took back") >= count)
        # Put out of every worker's reach, so that its sequence number stays as it was.
        await db.execute("UPDATE queue SET step_type = 'none' WHERE instance_id = $1", instance.id)
        sleeper.send_signal(signal.SIGCONT)

    await trial.reached("tried", 2)
    assert [note.refused for note in trial.notes("tried")] == [True, True]
    assert await ledger() == []
    assert await db.fetch("SELECT FROM checkpoints UNION ALL SELECT FROM history") == []


@pytest.mark.parametrize("step", ["first", "last"])
async def test_a_commit_whose_reply_is_lost_does_not_rerun_the_handler(
    step, url, processes, trial, begin
):
    async with LossyProxy(url) as proxy:
        await processes.start(APP, "--database", proxy.url)
        proxy.lose_reply_to(f"result of {step}".encode())
        instance = await begin(
            node("first", "trial.work", {"echo": "result of first"}),
            node("last", "trial.work", {"echo": "result of last"}),
        )

        assert await instance.result(30) == {"attempt": 1, "echo": "result of last"}
        await until(lambda: proxy.lost)
    assert [note.node for note in trial.notes("began")] == ["first", "last"]
    assert [s.node for s in await instance.steps()] == ["start", "first", "last", "done"]
