"""The kit as a user meets it: in another project, in a process of its own."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest

from tests.docs.follow import read_blocks
from tests.support.processes import ROOT
from tests.support.waiting import until

WORKFLOW = read_blocks((ROOT / "docs/testing.md").read_text())[0].code
PROGRAM = """
from durable.testing import database_url

print(database_url())
input()
"""


@pytest.fixture
def variables(tmp_path):
    """No database is named but a production one, which does not exist."""
    own = {k: v for k, v in os.environ.items() if not k.startswith(("DURABLE_", "PYTEST_"))}
    (tmp_path / "tmp").mkdir()
    return own | {
        "DURABLE_DATABASE_URL": f"postgresql:///production?host={tmp_path}",
        "TMPDIR": str(tmp_path / "tmp"),
    }


@pytest.fixture
def run_pytest(tmp_path, variables):
    """Runs pytest on these files, with only our entry points to tell it of the plugin."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    points = [f"{name} = {module}" for name, module in project["entry-points"]["pytest11"].items()]
    installed = tmp_path / "kit-0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: kit\nVersion: 0\n")
    (installed / "entry_points.txt").write_text("\n".join(["[pytest11]", *points]))

    def run_pytest(*options, url="", **files):
        for name, source in files.items():
            (tmp_path / f"{name}.py").write_text(source)
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-p", "no:schemathesis", *options],
            cwd=tmp_path,
            env=variables | {"DURABLE_TEST_DATABASE_URL": url},
            capture_output=True,
            text=True,
        ).stdout

    return run_pytest


def throwaways(variables):
    return list(Path(variables["TMPDIR"]).glob("durable-test-*"))


def test_the_documented_tests_pass_under_both_async_plugins_and_xdist(run_pytest, url):
    on_asyncio = WORKFLOW.replace("mark.anyio", "mark.asyncio")
    printed = run_pytest(
        "-n2",
        url=url,
        test_anyio=WORKFLOW,
        test_asyncio=on_asyncio,
        test_wider_loop=on_asyncio.replace("mark.asyncio", 'mark.asyncio(loop_scope="session")'),
        test_not_async="def test_it(durable_env): ...",
        test_unnamed=WORKFLOW.replace("async def", '@pytest.mark.durable("2030-01-31")\nasync def'),
    )
    assert "3 passed, 2 errors" in printed
    assert "Name the options" in printed
    assert "durable_env needs an async test" in printed


def test_with_no_set_up_an_option_runs_handlers_twice_and_nothing_is_left(run_pytest, variables):
    unmarked = WORKFLOW.replace("@pytest.mark.anyio\n", "")
    printed = run_pytest("--asyncio-mode=auto", "--durable-twice", test_trial=unmarked)
    assert "assert (6, 2) == (3, 1)" in printed
    assert throwaways(variables) == []


def test_a_run_that_does_not_use_it_loads_nothing_of_the_engine(run_pytest):
    test = """
import sys

def test_it():
    loaded = [name for name in sys.modules if name.startswith(("durable", "asyncpg", "pydantic"))]
    assert sorted(loaded) == ["durable", "durable.testing", "durable.testing.plugin"]
"""
    assert "1 passed" in run_pytest("-p", "no:asyncio", test_plain=test)


async def test_the_database_of_a_process_that_is_killed_goes_too(variables):
    command = [sys.executable, "-u", "-c", PROGRAM]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=variables, text=True, **pipes) as process:  # noqa: ASYNC220
        assert process.stdout.readline().startswith("postgresql://")
        (directory,) = throwaways(variables)
        server = psutil.Process(int((directory / "postgres/postmaster.pid").read_text().split()[0]))
        process.kill()
    await until(lambda: not directory.exists())
    assert not server.is_running() or server.status() == psutil.STATUS_ZOMBIE
