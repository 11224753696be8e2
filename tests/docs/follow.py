"""Follows a page of the manual, such as the tutorial, as its reader would.

    python follow.py PATH/TO/tutorial.md

It works in the current folder, with the `durable` that is on PATH. It imports only the standard
library, so that it can check any installation. A block's opening fence says what is done with it:

    python title="shop.py"   Saved as that file, whatever its language
    python                   Run in the page's one Python session, where `await` works
    sh                       Run in the page's one terminal. Every command must succeed.
    sh fails                 Its last command must exit with 1
    sh repeat                Run again and again, until it prints what the page shows
    text                     What the block before it prints

Python must print exactly the lines shown. A terminal also has the logs of its background jobs, so
there the lines must come in order among others, and are waited for. Spacing, times and ids are not
compared, and `…` stands for any text in a line.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

# Enough to download PostgreSQL.
PATIENCE = 100

# The beginnings of the blocks that are left out, with the reasons.
NOT_RUN = {
    "python3 -m venv": "It needs a package registry. `make installs` checks installing.",
    "make demo": "CI is `make test`, so it cannot run that. tests/cli runs the demo.",
    "export DURABLE_DATABASE_URL='postgresql://durable@db1": "It takes two servers: `make hosts`.",
    "python -m tests.chaos": "It takes minutes. tests/chaos has a short run of it.",
    "flowchart": "It is a diagram, which the page's viewer draws.",
}

_FENCED = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)
_UNSTABLE = re.compile(
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"  # An id
    r"|(?<!\d{4}-\d\d-\d\d[ T])\b\d\d:\d\d:\d\d\b"  # A time with no date
    r"|\b\d+(\.\d+)?m?s\b"  # How long something took
)

# Both sessions read the names of files, run each, and answer by deleting it. An error ends them.
_TERMINAL = """
set -eo pipefail
exec 2>&1
while read -r _block; do source "$_block" </dev/null; rm "$_block"; done
"""
_PYTHON = """
import ast, asyncio, os, sys, threading, types

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()
page = sys.modules["page"] = types.ModuleType("page")
for name in map(str.strip, sys.stdin):
    code = compile(open(name).read(), name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if awaiting := eval(code, vars(page)):
        asyncio.run_coroutine_threadsafe(awaiting, loop).result()
    os.remove(name)
"""
_COMMANDS = {"sh": ["bash", "-c", _TERMINAL], "python": [sys.executable, "-uc", _PYTHON]}


class Astray(Exception):
    """What happened is not what the page says."""


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    marks: tuple[str, ...]
    code: str
    shown: str = ""

    @property
    def file(self):
        return next((it[6:] for it in self.marks if it.startswith("title=")), None)

    @property
    def is_left_out(self):
        return self.code.startswith(tuple(NOT_RUN))


def read_blocks(text):
    """Return a page's blocks, each with the output that is shown after it."""
    blocks = []
    for fence in _FENCED.finditer(text):
        language, *marks = shlex.split(fence[1]) or [""]
        code, last = textwrap.dedent(fence[2]), blocks[-1] if blocks else None
        if language == "text" and last and last.language in _COMMANDS and not last.shown:
            blocks[-1] = Block(last.line, last.language, last.marks, last.code, code)
        else:
            blocks.append(Block(text.count("\n", 0, fence.start()) + 1, language, (*marks,), code))
    return blocks


def follow(blocks, folder, environment):
    """Do what each block says. Raises `Astray`, and leaves no session or job of one running."""
    with ExitStack() as stack:
        sessions = {}
        for block in blocks:
            if block.is_left_out:
                continue
            if block.file and not block.shown:
                (folder / block.file).write_text(block.code)
            elif block.language in _COMMANDS and not block.file:
                if block.language not in sessions:
                    session = _Session(block.language, folder, environment)
                    sessions[block.language] = stack.enter_context(session)
                sessions[block.language].run(block)
            else:
                raise Astray(f"Line {block.line}: nothing runs or compares this block.")


class _Session:
    def __init__(self, language, folder, environment):
        self._scratch = tempfile.TemporaryDirectory()
        self._out, self._err = (Path(self._scratch.name, name) for name in ("out", "err"))
        with self._out.open("ab") as out, self._err.open("ab") as err:
            self._process = subprocess.Popen(
                _COMMANDS[language],
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                text=True,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._scratch, self._process, suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def run(self, block):
        began, deadline = self._out.stat().st_size, time.monotonic() + PATIENCE

        def printed():
            return self._out.read_bytes()[began:].decode(errors="replace")

        def astray(what):
            shown = f"The page shows:\n{block.shown}\n" if block.shown else ""
            return Astray(
                f"Line {block.line}: {what}.\n{block.code}\n{shown}"
                f"It printed:\n{printed()}{self._err.read_text()}"
            )

        def pause():
            if self._process.poll() is not None:
                raise astray("this failed")
            if time.monotonic() > deadline:
                raise astray("this did not end, or did not print what is shown")
            time.sleep(0.01)

        def enter():
            script = Path(self._scratch.name, f"line-{block.line}")
            ending = " && exit 1 || test $? = 1" if "fails" in block.marks else ""
            script.write_text(f"{block.code.rstrip()}{ending}\n")
            print(script, file=self._process.stdin, flush=True)
            while script.exists():
                pause()

        in_background = block.code.rstrip().endswith("&")
        if (in_background or "fails" in block.marks) and not block.shown:
            raise astray("a job in the background, or a failure, is known only by its shown output")
        enter()
        if block.language == "python" and len(_lines(printed())) != len(_lines(block.shown)):
            raise astray("this printed other lines than are shown")
        while not _has_lines(printed(), block.shown):
            if "repeat" in block.marks:
                began = self._out.stat().st_size
                enter()
            elif not in_background:
                raise astray("this did not print what is shown")
            pause()


def _lines(text):
    return [
        " ".join(line.split()) for line in _UNSTABLE.sub("_", text).splitlines() if line.strip()
    ]


def _has_lines(printed, shown):
    rest = iter(_lines(printed))
    patterns = (".*".join(map(re.escape, line.split("…"))) for line in _lines(shown))
    return all(any(re.fullmatch(pattern, line) for line in rest) for pattern in patterns)


if __name__ == "__main__":
    try:
        follow(read_blocks(Path(sys.argv[1]).read_text()), Path.cwd(), os.environ)
    except Astray as error:
        sys.exit(f"{sys.argv[1]}: {error}")
    print(f"{sys.argv[1]}: every block did what the page says.")
