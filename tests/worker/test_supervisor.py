"""`--processes`."""

import asyncio
import os
import signal

import psutil

from tests.support.graphs import node
from tests.support.trial_app import APP
from tests.support.waiting import until

HELD = node("step", "trial.work", {"hold": "began"})


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_killed_child_is_replaced_and_none_outlives_a_killed_supervisor(
    processes, trial, begin
):
    supervisor = await processes.spawn(APP, "--processes", 2, "--lease", 1).ready(2)
    instance = await begin(HELD)
    os.kill((await trial.reached("began")).pid, signal.SIGKILL)
    trial.release(2)
    await supervisor.ready(3)
    assert (await instance.result(30))["attempt"] == 2

    children = supervisor.descendants()
    assert len(children) >= 2
    supervisor.kill()
    await until(lambda: all(map(has_ended, children)))


async def test_a_stop_sent_to_every_process_keeps_the_grace_until_the_supervisors_second(
    processes, trial, begin
):
    supervisor = await processes.spawn(APP, "--processes", 2, "--grace", 600).ready(2)
    instance = await begin(HELD)
    busy = await trial.reached("began")
    os.kill(busy.pid, signal.SIGTERM)  # As systemd does, to the whole group.
    await supervisor.logged("Stopping")
    supervisor.terminate()
    await supervisor.logged("Stopped.")  # The idle child.
    await asyncio.sleep(0.5)  # Nothing marks the moment at which the busy one has not reacted.
    assert trial.notes("left") == []

    supervisor.terminate()
    assert await supervisor.exited() == 0
    assert (await instance.steps())[1].error.code == "shutdown"


async def test_children_that_wait_for_the_database_do_not_outlive_the_supervisor(
    processes, tmp_path
):
    down = f"postgresql://u1@/shop?host={tmp_path}"
    supervisor = processes.spawn(APP, "--processes", 2, "--database", down)
    await supervisor.logged("Trying again")
    children = supervisor.descendants()
    supervisor.kill()
    await until(lambda: all(map(has_ended, children)))


async def test_children_that_cannot_start_end_the_supervisor(processes):
    supervisor = processes.spawn(APP, "--processes", 2, "--no-migrate")

    assert await supervisor.exited() == 1
    assert "durable migrate" in supervisor.log
    assert "Traceback" not in supervisor.log
