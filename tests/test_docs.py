import os
import re
import subprocess
import sys
from dataclasses import fields

import pytest

from durable.cli.command import COMMANDS
from durable.store.local import LocalDatabase
from durable_worker.options import Options
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readmes_program_runs_as_it_is_written(tmp_path):
    program = re.search(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    database = LocalDatabase(tmp_path / "data")
    try:
        printed = subprocess.check_output(
            [sys.executable, "-c", program],
            env=os.environ | {"DURABLE_DATA_DIR": str(database.directory)},
            text=True,
        )
    finally:
        database.stop(immediate=True)
    assert printed == "Hello, Ada!\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_command_and_worker_option_is_documented():
    commands, workers = ((ROOT / f"docs/{name}.md").read_text() for name in ("commands", "workers"))
    assert [name for name in COMMANDS if f"| `{name}" not in commands] == []
    options = [field.name.replace("_", "-") for field in fields(Options) if field.kw_only]
    assert [name for name in options if f"`--{name}`" not in workers] == []
