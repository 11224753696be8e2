import os
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from durable.errors import ConfigurationError, DatabaseUnavailable
from durable.store.local import LocalDatabase, LocalStatus

START = "from durable.store.local import LocalDatabase; print(LocalDatabase().start(), flush=True)"
STARTED_AT = "select pg_postmaster_start_time()"


def starter(database, script=START, **options):
    environment = os.environ | {"DURABLE_DATA_DIR": str(database.directory)}
    return subprocess.Popen(
        [sys.executable, "-c", script],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def test_the_server_is_durable_roomy_and_not_on_the_network(running, sql):
    expected = {
        "fsync": "on",
        "synchronous_commit": "on",
        "server_encoding": "UTF8",
        "max_connections": "300",
        "listen_addresses": "",
    }
    url = running.start()
    assert {name: sql(url, f"show {name}") for name in expected} == expected


def test_the_url_can_be_pointed_at_a_new_database(running, sql):
    url = running.start()
    sql(url, "create database other")
    other = urlsplit(url)._replace(path="/other").geturl()
    assert sql(other, "select current_database()") == "other"


def test_data_lives_in_the_named_folder(running, sql):
    file = sql(running.start(), "create table here ()", "select pg_relation_filepath('here')")
    assert (running.directory / "postgres" / file).is_file()


def test_a_second_start_finds_the_same_server(running, sql):
    before = sql(running.status().url, STARTED_AT)
    assert sql(LocalDatabase(running.directory).start(), STARTED_AT) == before


@pytest.mark.parametrize("immediate", [False, True])
def test_data_and_url_outlast_a_stop(running, sql, immediate):
    url = running.start()
    version = int(sql(url, "show server_version_num")) // 10_000
    sql(url, f"create table kept_{immediate} as select 7")
    assert running.status() == LocalStatus(True, url, running.directory, version)

    assert running.stop(immediate=immediate) is True
    assert running.stop() is False
    assert running.status() == LocalStatus(False, None, running.directory, version)

    assert running.start() == url
    assert sql(url, f"table kept_{immediate}") == 7


def test_status_and_stop_create_nothing(fresh):
    assert fresh.status() == LocalStatus(False, None, fresh.directory, None)
    assert fresh.stop() is False
    assert not fresh.directory.exists()


def test_the_folder_is_the_variable_or_else_in_the_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.delenv("DURABLE_DATA_DIR", raising=False)
    assert LocalDatabase().directory.is_relative_to(tmp_path)
    monkeypatch.setenv("DURABLE_DATA_DIR", "~/named")
    assert LocalDatabase().directory == tmp_path / "named"


def test_racing_starters_share_one_server_that_holds_none_of_their_pipes(fresh, sql):
    starters = [starter(fresh) for _ in range(3)]
    outputs = {process.communicate() for process in starters}
    url = fresh.status().url
    assert outputs == {(f"{url}\n", "")}
    assert sql(url, "select 1") == 1


def test_interrupting_the_starter_leaves_the_server_running(stopped, sql):
    script = f"{START}; import time; time.sleep(60)"
    with starter(stopped, script, start_new_session=True) as process:
        url = process.stdout.readline().strip()
        before = sql(url, STARTED_AT)
        os.killpg(process.pid, signal.SIGINT)
        process.kill()
    assert sql(url, STARTED_AT) == before


def test_pg_variables_do_not_disturb_it(fresh, sql, monkeypatch, tmp_path):
    for name in ("PGDATA", "PGHOST"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    for name in ("PGUSER", "PGDATABASE", "PGDATESTYLE", "PGCLIENTENCODING", "LC_ALL"):
        monkeypatch.setenv(name, "nonsense")
    monkeypatch.setenv("PGPORT", "1")
    assert sql(fresh.start(), "select current_user") == "durable"
    assert not (tmp_path / "elsewhere").exists()


def test_a_failed_start_quotes_the_log(stopped):
    settings = stopped.directory / "postgres" / "postgresql.auto.conf"
    settings.write_text("work_mem = plenty\n")
    try:
        with pytest.raises(DatabaseUnavailable, match=r"(?s)postgres\.log.*plenty"):
            stopped.start()
    finally:
        settings.write_text("")


def test_a_file_in_place_of_the_folder_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigurationError, match="DURABLE_DATA_DIR"):
        LocalDatabase(tmp_path / "file").start()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "postgres").mkdir()
    (tmp_path / "postgres" / "notes").touch()
    with pytest.raises(ConfigurationError, match="is not a local database"):
        LocalDatabase(tmp_path).start()
    assert [path.name for path in (tmp_path / "postgres").iterdir()] == ["notes"]
