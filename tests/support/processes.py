"""Real `durable-worker` processes."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.trial import Trial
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

    async def logged(self, text):
        await until(lambda: text in self.log)

    async def frozen(self):
        await until(lambda: psutil.Process(self.pid).status() == psutil.STATUS_STOPPED)

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True) if self.poll() is None else []


class WorkerProcesses:
    def __init__(self, url, schema, folder):
        self.trial = Trial(folder)
        self._environment = {
            "DURABLE_DATABASE_URL": url,
            "DURABLE_SCHEMA": schema,
            "TRIAL_FOLDER": str(folder),
        }
        self._folder = folder
        self._started = []

    def spawn(self, app, *arguments, env=None, prefix=()):
        """`app` is MODULE:APP from the top of the repository. It finds the schema in its
        environment, as DURABLE_SCHEMA."""
        # A developer's own settings must not steer a test, or receive its traces.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("DURABLE_", "OTEL_"))}
        process = WorkerProcess(
            [*prefix, Path(sys.executable).with_name("durable-worker"), app, *map(str, arguments)],
            self._folder / f"worker-{len(self._started)}.log",
            cwd=ROOT,
            env=inherited | self._environment | (env or {}),
        )
        self._started.append(process)
        return process

    async def start(self, app, *arguments, **options):
        return await self.spawn(app, *arguments, **options).ready()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            descendants = process.descendants()
            process.kill()
            process.wait()
            for descendant in descendants:
                with suppress(psutil.NoSuchProcess):
                    descendant.kill()
            print(process.log)  # Shown when the test has failed.
