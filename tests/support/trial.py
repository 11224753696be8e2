"""Watching and holding up handlers in other processes, through files in one folder."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

from tests.support.waiting import until


class Trial:
    def __init__(self, folder=None):
        self._folder = Path(folder or os.environ["TRIAL_FOLDER"])

    def note(self, ctx, point, **facts):
        """In a handler, say that it has got this far."""
        about = {"instance": ctx.instance_id, "node": ctx.node, "attempt": ctx.attempt}
        line = {"point": point, "key": ctx.idempotency_key, "pid": os.getpid(), **about, **facts}
        with (self._folder / "notes").open("a") as notes:
            notes.write(json.dumps(line) + "\n")

    def notes(self, point, **matching):
        path = self._folder / "notes"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        wanted = {"point": point, **matching}.items()
        return [SimpleNamespace(**n) for n in map(json.loads, lines) if wanted <= n.items()]

    async def reached(self, point, times=1, **matching):
        await until(lambda: len(self.notes(point, **matching)) >= times)
        return self.notes(point, **matching)[times - 1]

    def release(self, attempt=1):
        """Let the attempts with this number go on from wherever they are held."""
        (self._folder / f"released-{attempt}").touch()

    async def released(self, attempt):
        await until((self._folder / f"released-{attempt}").exists, seconds=None)
