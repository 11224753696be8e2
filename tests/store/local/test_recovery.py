import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from durable.store.local import LocalDatabase
from durable.store.local.account import Account
from durable.store.local.address import Address


def postmaster(database):
    pid_file = database.directory / "postgres" / "postmaster.pid"
    return psutil.Process(int(pid_file.read_text().split()[0]))


def has_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_commits_outlast_a_killed_server_whose_backend_lingers(running, sql, until):
    backend = psutil.Process(
        sql(
            running.start(),
            "create table survivor as select 7",
            "select pid from pg_stat_activity where backend_type = 'checkpointer'",
        )
    )
    backend.suspend()
    postmaster(running).kill()
    until(lambda: not running.status().running)

    assert sql(running.start(), "table survivor") == 7
    until(lambda: has_gone(backend))


def test_start_waits_while_the_server_recovers_from_a_killed_backend(running, sql, until):
    pid = sql(running.start(), "select pid from pg_stat_activity where backend_type = 'walwriter'")
    backend = psutil.Process(pid)
    backend.kill()
    until(lambda: not backend.is_running())
    assert sql(running.start(), "select 1") == 1


def test_a_process_that_reuses_the_pid_is_neither_trusted_nor_signalled(running, sql):
    data = running.directory / "postgres"
    _, rest = (data / "postmaster.pid").read_text().split("\n", 1)
    running.stop()
    # It has the server's user, or PostgreSQL would see by itself that the file is stale.
    with subprocess.Popen(["sleep", "60"], user=Account.for_data(data).uid) as bystander:
        try:
            (data / "postmaster.pid").write_text(f"{bystander.pid}\n{rest}")
            assert not running.status().running
            assert running.stop() is False
            (data / "postmaster.pid").write_text(f"{bystander.pid}\n{rest}")
            assert sql(running.start(), "select 1") == 1
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_a_killed_initdb_leaves_nothing_in_the_way(fresh, sql, until):
    script = "from durable.store.local import LocalDatabase; LocalDatabase().start()"
    environment = os.environ | {"DURABLE_DATA_DIR": str(fresh.directory)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as starter:
        until(lambda: list(fresh.directory.glob("*/PG_VERSION")))
        [initdb] = psutil.Process(starter.pid).children()
        starter.kill()
        os.killpg(initdb.pid, signal.SIGKILL)
    assert fresh.status().version is None

    assert sql(fresh.start(), "select 1") == 1
    assert [path.name for path in fresh.directory.iterdir() if path.is_dir()] == ["postgres"]


def test_a_socket_that_was_cleaned_away_comes_back(running, sql):
    url = running.start()
    shutil.rmtree(Address.for_data(running.directory / "postgres").directory)
    assert running.start() == url
    assert sql(url, "select 1") == 1


def test_a_folder_moved_while_running_gets_no_second_server(running):
    url = running.start()
    moved = running.directory.rename(running.directory.with_name("moved"))
    try:
        assert LocalDatabase(moved).start() == url
    finally:
        moved.rename(running.directory)


def test_a_folder_deleted_while_running_starts_afresh(fresh, sql):
    sql(fresh.start(), "create table old ()")
    orphan = postmaster(fresh)
    address = Address.for_data(fresh.directory / "postgres")
    try:
        shutil.rmtree(fresh.directory)
        assert sql(fresh.start(), "select to_regclass('old')") is None
    finally:
        with suppress(psutil.NoSuchProcess):
            orphan.send_signal(signal.SIGQUIT)
        address.remove()
