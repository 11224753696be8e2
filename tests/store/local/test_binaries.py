import os
import sys

import pytest

from durable.errors import ConfigurationError, DatabaseUnavailable
from durable.store.local import LocalDatabase, binaries, download
from durable.store.local.account import Account


@pytest.fixture(autouse=True)
def machine(open_folder, monkeypatch):
    """A machine with no PostgreSQL but what the test puts in this folder."""
    monkeypatch.setenv("PATH", str(open_folder / "bin"))
    monkeypatch.delenv("DURABLE_POSTGRES_BIN", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setattr(binaries, "LAYOUTS", [f"{open_folder.relative_to('/')}/packages/*"])
    monkeypatch.setattr(download, "cache_directory", lambda: open_folder / "cache")
    umask = os.umask(0o022)
    yield open_folder.resolve()
    os.umask(umask)


def install(folder, major, programs=("postgres", "initdb", "pg_ctl")):
    folder.mkdir(parents=True)
    for name in programs:
        (folder / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {major}.1'\n")
        (folder / name).chmod(0o755)
    return folder


def find(major=None):
    return binaries.find_binaries(Account.for_data(download.cache_directory() / "none"), major)


def test_new_data_gets_the_newest_package_and_old_data_its_own(machine):
    for major in (9, 14, 16):
        install(machine / "packages" / str(major), major)
    assert find().major == 16
    assert find(14).major == 14


def test_a_link_on_path_leads_to_its_siblings(machine):
    real = install(machine / "real", 15)
    (machine / "bin").mkdir()
    (machine / "bin" / "postgres").symlink_to(real / "postgres")
    assert find().folder == real


@pytest.mark.parametrize(
    ("major", "programs"), [(17, ["psql", "pg_ctl"]), (13, ["postgres", "initdb", "pg_ctl"])]
)
def test_client_tools_and_old_servers_on_path_are_passed_over(machine, major, programs):
    install(machine / "bin", major, programs)
    packaged = install(machine / "packages" / "15", 15)
    assert find().folder == packaged


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs the server as another user")
def test_a_server_that_only_root_can_reach_is_passed_over(machine):
    install(machine / "bin", 17).chmod(0o700)
    install(machine / "packages" / "15", 15)
    assert find().major == 15


def test_the_named_folder_wins_and_has_no_fallback(machine, monkeypatch):
    install(machine / "bin", 16)
    monkeypatch.setenv("DURABLE_POSTGRES_BIN", str(machine / "named"))
    with pytest.raises(ConfigurationError, match=r"DURABLE_POSTGRES_BIN .* has no postgres"):
        find()
    install(machine / "named", 15)
    assert find().major == 15
    with pytest.raises(ConfigurationError, match=r"holds PostgreSQL 15, .* made by PostgreSQL 16"):
        find(16)


def test_data_whose_version_is_gone_says_which_to_install(machine):
    install(machine / "bin", 16)
    (machine / "postgres").mkdir()
    (machine / "postgres" / "PG_VERSION").write_text("14\n")
    with pytest.raises(ConfigurationError, match="Install PostgreSQL 14"):
        LocalDatabase(machine).start()


def test_without_a_server_or_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(ConfigurationError, match=r"\[local\]"):
        find()


def test_an_interrupted_download_is_done_again_and_a_finished_one_is_kept(monkeypatch, caplog):
    def interrupted(prefix):
        install(prefix / "bin", download.MAJOR)
        raise OSError("connection reset")

    monkeypatch.setattr(download, "is_possible", lambda: True)
    monkeypatch.setattr(download, "_install", interrupted)
    with pytest.raises(DatabaseUnavailable, match="connection reset"):
        find()

    monkeypatch.setattr(download, "_install", lambda to: install(to / "bin", download.MAJOR))
    os.umask(0o077)
    assert find() == find(download.MAJOR)
    assert caplog.text.count("Downloading PostgreSQL") == 2


@pytest.mark.skipif(not os.environ.get("DURABLE_TEST_DOWNLOAD"), reason="needs the network")
def test_the_downloaded_server_runs(fresh, sql):
    url = fresh.start()
    assert fresh.status().version == download.MAJOR
    assert sql(url, "select extract(hour from timezone('Asia/Tokyo', to_timestamp(0)))") == 9
