import json
import logging
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread
import pytest

from durable.cli.command import execute


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def surroundings(url, schema, tmp_path, monkeypatch):
    """An empty current directory, and variables that name the test's database."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DURABLE_DATABASE_URL", url)
    monkeypatch.setenv("DURABLE_SCHEMA", schema)
    monkeypatch.setenv("DURABLE_DATA_DIR", str(tmp_path / "data"))
    for name in ("DURABLE_APP", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def durable(capsys, monkeypatch):
    """Runs a command line in this process, which spares the start-up of a new one."""
    # With a handler in place, `durable run` leaves this process's logging alone.
    monkeypatch.setattr(logging.root, "handlers", [logging.NullHandler()])

    async def run(*arguments):
        status = await anyio.to_thread.run_sync(execute, list(map(str, arguments)))
        return Outcome(status, *capsys.readouterr())

    return run


class Process(subprocess.Popen):
    def read_until(self, stream, words):
        """Return the first line that has these words."""
        seen = []
        for line in stream:
            if words in line:
                return line
            seen.append(line)
        raise AssertionError(f"{words!r} never came: {seen} {self.stderr.read()}")

    def finish(self, input=None):
        if input:
            self.stdin.write(input)
        self.stdin.close()
        out, err = self.stdout.read(), self.stderr.read()
        assert "Traceback" not in err
        return Outcome(self.wait(), out, err)


@pytest.fixture
def spawn():
    """Starts the installed `durable` command."""
    started = []

    def start(*arguments, env=None, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = Process(
            [Path(sys.executable).with_name("durable"), *map(str, arguments)],
            env=os.environ | (env or {}),
            text=True,
            **pipes | options,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def write(tmp_path):
    """Writes a JSON file in the current directory, and returns its name."""

    def write(name, document):
        (tmp_path / name).write_text(json.dumps(document))
        return name

    return write
