"""Guarantee 3: handlers run at least once, with the same idempotency key for the same visit."""

from tests.support.graphs import node
from tests.support.trial_app import APP


async def test_a_step_killed_midway_runs_again_with_its_key_and_spends_no_retry(
    processes, trial, begin
):
    instance = await begin(
        node("before", "trial.work"),
        node("step", "trial.work", {"hold": "began"}),
        node("after", "trial.work"),
    )
    victim = await processes.start(APP, "--lease", 1)
    await trial.reached("began", node="step")
    victim.kill()
    trial.release(2)
    successor = await processes.start(APP)

    await instance.result(30)
    before, first, second, after = calls = trial.notes("began")
    assert [(call.node, call.attempt, call.pid) for call in calls] == [
        ("before", 1, victim.pid),
        ("step", 1, victim.pid),
        ("step", 2, successor.pid),
        ("after", 1, successor.pid),
    ]
    assert first.key == second.key
    assert len({before.key, first.key, after.key}) == 3
