"""How one worker process stops."""

import signal

import pytest

from tests.support.graphs import node
from tests.support.trial_app import APP

HELD = node("step", "trial.work", {"hold": "began"})


async def holdings(db):
    """Count the leases, and the instances that are held or were taken from a lost worker."""
    held = "SELECT FROM workers UNION ALL SELECT FROM queue WHERE worker_id IS NOT NULL OR orphaned"
    return len(await db.fetch(held))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
async def test_a_stop_signal_drains_the_running_step_then_lets_go_at_once(
    stop, processes, trial, begin, db
):
    instance = await begin(HELD, node("next", "trial.work"))
    worker = await processes.start(APP, "--lease", 600)
    await trial.reached("began")
    worker.send_signal(stop)
    await worker.logged("Stopping")
    await begin(node("late", "trial.work"))
    trial.release()

    assert await worker.exited() == 0
    assert [note.node for note in trial.notes("began")] == ["step"]
    assert [(s.node, s.status) for s in await instance.steps()][1] == ("step", "completed")
    assert await holdings(db) == 0


async def test_a_step_that_outlasts_the_grace_is_handed_on_and_spends_no_retry(
    processes, trial, begin, db
):
    instance = await begin(HELD)
    worker = await processes.start(APP, "--lease", 600, "--grace", 0.2)
    await trial.reached("began")
    worker.terminate()
    assert await worker.exited() == 0
    assert len(trial.notes("left")) == 1
    assert await holdings(db) == 0

    trial.release(2)
    await processes.start(APP)
    assert (await instance.result(30))["attempt"] == 2


async def test_a_second_signal_cuts_the_grace_short_however_soon_it_comes(
    processes, trial, begin, db
):
    instance = await begin(HELD)
    worker = await processes.start(APP, "--grace", 600)
    await trial.reached("began")
    for number in (signal.SIGSTOP, signal.SIGTERM, signal.SIGINT, signal.SIGCONT):
        worker.send_signal(number)

    assert await worker.exited() == 0
    assert (await instance.steps())[1].error.code == "shutdown"
    assert await holdings(db) == 0


async def test_handlers_that_will_not_stop_do_not_keep_the_process_alive(
    processes, trial, begin, db
):
    await begin(node("stubborn", "trial.stubborn"))
    await begin(node("stuck", "trial.stuck"))
    worker = await processes.start(APP, "--grace", 0)
    await trial.reached("began", 2)
    worker.terminate()

    assert await worker.exited() == 0
    assert await holdings(db) == 0


async def test_a_blocked_event_loop_does_not_keep_the_process_alive(processes, trial, begin):
    worker = await processes.start(APP, "--grace", 0)
    await begin(node("step", "trial.block", {"seconds": 600}))
    await trial.reached("blocking")
    worker.terminate()

    assert await worker.exited() == 1
    assert "still blocked" in worker.log


async def test_a_signal_during_start_up_unwinds_the_lifespan(processes):
    worker = processes.spawn("tests.support.trial_app:slow")
    await worker.logged("Warming up.")
    worker.terminate()

    assert await worker.exited() == 0
    assert "Cooled down." in worker.log
