import os
import pwd
import stat
import subprocess
import sys

import pytest

from durable.errors import ConfigurationError
from durable.store.local import address

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def socket_parent(open_folder, monkeypatch):
    monkeypatch.setattr(address, "SOCKETS", open_folder)
    return open_folder / f"durable-{os.geteuid()}"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_socket_data_and_log_are_closed_to_others(running):
    data = running.directory / "postgres"
    socket = address.Address.for_data(data).path
    assert [mode(socket), mode(socket.parent), mode(data)] == [0o700] * 3
    assert mode(running.directory / "postgres.log") == 0o600


def test_the_folders_above_it_stay_closed(running):
    assert mode(running.directory.parent.parent) == 0o700
    assert {path.stat().st_uid for path in (running.directory, running.directory.parent)} == {
        os.geteuid()
    }


@as_root
def test_a_socket_directory_of_another_user_is_refused(stopped, socket_parent):
    socket_parent.mkdir(mode=0o700)
    os.chown(socket_parent, pwd.getpwnam("nobody").pw_uid, -1)
    with pytest.raises(ConfigurationError, match="another user"):
        stopped.start()
    assert not list(socket_parent.iterdir())


def test_a_socket_directory_that_others_can_write_is_refused(stopped, socket_parent):
    socket_parent.mkdir()
    socket_parent.chmod(0o777)
    with pytest.raises(ConfigurationError, match="can be written"):
        stopped.start()


def test_a_socket_directory_that_is_a_link_is_refused(stopped, socket_parent, tmp_path):
    socket_parent.symlink_to(tmp_path)
    with pytest.raises(ConfigurationError, match="is a link"):
        stopped.start()


# It imports before it gives up root, because the interpreter may be in root's home.
AS_NOBODY = """
import os, pwd, sys
from pathlib import Path
from durable.store.local import LocalDatabase, address

nobody, folder = pwd.getpwnam("nobody"), Path(sys.argv[1])
os.chown(folder, nobody.pw_uid, nobody.pw_gid)
os.setgroups([]), os.setgid(nobody.pw_gid), os.setuid(nobody.pw_uid)
address.SOCKETS = folder
database = LocalDatabase(folder / "Zoë's \\"$data\\"")
print(database.start() == database.status().url, database.stop())
"""


@as_root
def test_an_ordinary_user_can_start_and_stop_it(open_folder):
    command = [sys.executable, "-c", AS_NOBODY, open_folder]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "True True\n", result.stderr
