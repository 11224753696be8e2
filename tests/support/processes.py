"""Real `durable-worker` processes."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import until

ROOT = Path(__file__).parents[2]


class WorkerProcess(subprocess.Popen):
    def __init__(self, arguments, log, **options):
        self._log = log
        with log.open("wb") as output:
            super().__init__(arguments, stdout=output, stderr=output, **options)

    @property
    def log(self):
        return self._log.read_text()

    async def ready(self, processes=1):
        await until(lambda: self.log.count("Ready") >= processes or self.poll() is not None)
        assert self.poll() is None, self.log
        return self

    async def exited(self):
        await until(lambda: self.poll() is not None)
        return self.returncode


class WorkerProcesses:
    def __init__(self, url, schema, folder):
        self._environment = {"DURABLE_DATABASE_URL": url, "DURABLE_SCHEMA": schema}
        self._folder = folder
        self._started = []

    def spawn(self, app, *arguments, env=None):
        """`app` is MODULE:APP from the top of the repository. It finds the schema in its
        environment, as DURABLE_SCHEMA."""
        process = WorkerProcess(
            [Path(sys.executable).with_name("durable-worker"), app, *map(str, arguments)],
            self._folder / f"worker-{len(self._started)}.log",
            cwd=ROOT,
            env=os.environ | self._environment | (env or {}),
        )
        self._started.append(process)
        return process

    async def start(self, app, *arguments, env=None):
        return await self.spawn(app, *arguments, env=env).ready()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()
            print(process.log)  # Shown when the test has failed.
