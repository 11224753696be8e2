"""The options of `durable-worker`, and what it says when it cannot start."""

import os
from dataclasses import asdict, fields

import pytest

from durable_worker.command import command
from durable_worker.options import Options
from tests.support.dumps import until_settled
from tests.support.graphs import node
from tests.support.trial_app import APP
from tests.support.waiting import until, until_waiting

VALUES = {
    "app": "shop:app",
    "database": "postgresql:///shop",
    "schema": "flows",
    "concurrency": 7,
    "processes": 3,
    "queues": "a,b",
    "roles": "timers",
    "lease": "5s",
    "grace": "1m",
    "once_connections": 4,
    "retain": "7d,failed=90d",
    "health_port": 8123,
    "health_host": "127.0.0.1",
    "no_migrate": True,
    "log_format": "json",
    "log_level": "debug",
}


def variable(option):
    return "DURABLE_DATABASE_URL" if option == "database" else f"DURABLE_{option.upper()}"


def parse(*arguments):
    return asdict(command.parse_args(arguments, exit_on_error=False)[1].arguments["options"])


def test_every_option_is_a_variable_and_the_command_line_wins(monkeypatch):
    for option, value in VALUES.items():
        monkeypatch.setitem(os.environ, variable(option), str(value))

    assert parse() == VALUES
    assert parse("other:app", "--lease", "3") == VALUES | {"app": "other:app", "lease": "3"}


async def test_help_names_every_option_and_its_variable(processes):
    worker = processes.spawn("--help", env={"COLUMNS": "200"})

    assert await worker.exited() == 0
    assert "Usage: durable-worker [OPTIONS] MODULE:APP" in worker.log
    assert "--MODULE" not in worker.log
    for field in fields(Options):
        assert variable(field.name) in worker.log
        assert f"--{field.name.replace('_', '-')} " in worker.log


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        ([APP], {"DURABLE_DATABASE_URL": ""}, "set DURABLE_DATABASE_URL"),
        ([APP, "--no-migrate"], {}, "Create them with `durable migrate`"),
        (["no_such_shop:app"], {}, 'There is no module "no_such_shop"'),
        (["tests.support.trial_app:ap"], {}, f'Did you mean "{APP}"?'),
        ([APP, "--queues", "mial"], {}, 'Did you mean "mail"?'),
        ([APP, "--lease", "soon"], {}, "lease"),
    ],
)
async def test_a_mistake_gets_a_message_and_no_traceback(arguments, env, message, processes):
    worker = processes.spawn(*arguments, env=env)

    assert await worker.exited() == 1
    assert message in worker.log
    assert len(worker.log.splitlines()) == 1


async def test_a_worker_that_waits_for_its_database_names_it_and_can_be_stopped(
    processes, tmp_path
):
    worker = processes.spawn(APP, "--database", f"postgresql://me:hunter2@/shop?host={tmp_path}")
    await worker.logged("Trying again")
    worker.terminate()

    assert await worker.exited() == 0
    assert "Cannot connect to PostgreSQL" in worker.log
    assert "hunter2" not in worker.log
    assert "Traceback" not in worker.log


async def test_workers_that_start_together_migrate_once(processes):
    workers = [processes.spawn(APP) for _ in range(3)]
    for worker in workers:
        await worker.ready()

    assert sum("Applied migrations" in worker.log for worker in workers) == 1


async def test_a_step_goes_only_to_a_worker_on_its_queue(processes, trial, begin):
    mailer = processes.spawn(APP, "--queues", "mail", "--no-migrate")
    general = processes.spawn(APP, "--queues", "default")
    instance = await begin(
        node("a", "trial.work"),
        node("b", "trial.mail"),
        node("c", "trial.work"),
        node("d", "trial.mail"),
    )

    assert await instance.result(30) == mailer.pid
    assert [(n.pid, n.attempt) for n in trial.notes("began")] == [(general.pid, 1)] * 2


async def test_roles_split_running_steps_from_waking_them(processes, trial, begin, db):
    steps = await processes.start(APP, "--roles", "steps")
    instance = await begin(node("reply", "wait", {"event": "reply"}), node("step", "trial.work"))
    await until_waiting(instance)
    await until_settled(db)  # Until it is let go, its own worker still looks for the signal.
    await instance.signal("reply")
    await (await begin(node("other", "trial.mail"))).result(30)
    assert (await instance.describe()).status == "waiting"
    steps.terminate()
    await steps.exited()

    await processes.start(APP, "--roles", "timers")

    async def woken():
        return "No worker is running" in (await instance.describe()).why

    await until(woken)
    assert trial.notes("began") == []
