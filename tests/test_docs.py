import ast
import json
import os
import re
import subprocess
import sys
from dataclasses import fields

import pytest

from durable import App
from durable.cli.command import COMMANDS
from durable.graph.failures import FailureCode
from durable.store.local import LocalDatabase
from durable_worker.options import Options
from tests.support.business import Invoices
from tests.support.graphs import chain, node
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
    assert printed == "Hello, world!\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_to_a_section_leads_to_a_heading(page):
    for target, section in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
        text = (page.parent / (target or page.name)).read_text().lower()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert section in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_of_python_or_json_parses(page):
    parsers = {"python": ast.parse, "json": json.loads}
    for language, block in re.findall(r"```(python|json)\n(.*?)```", page.read_text(), re.DOTALL):
        parsers[language](block)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme] == []


def first_cells(page, heading):
    section = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    return set(re.findall(r"^\| \[?`(\w+)`", section, re.MULTILINE))


def test_the_references_have_exactly_the_built_in_steps_and_failure_codes():
    assert first_cells("graphs.md", "Built-in steps") == set(App().catalogue()["step_types"])
    assert first_cells("failures.md", "Failure codes") == set(FailureCode)


def test_every_command_and_worker_option_is_documented():
    commands, workers = ((ROOT / f"docs/{name}.md").read_text() for name in ("commands", "workers"))
    assert [name for name in COMMANDS if f"| `{name}" not in commands] == []
    options = [field.name.replace("_", "-") for field in fields(Options) if field.kw_only]
    assert [name for name in options if f"`--{name}`" not in workers] == []


def programs(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_approval_program_runs_as_it_is_written(url, schema):
    program = re.sub(r"(\(app|app=app)\)", rf'\1, schema="{schema}")', programs("approvals.md")[0])
    environment = os.environ | {"DURABLE_DATABASE_URL": url}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == "Buy a desk ['u2', 'u3']\nordered\n"


def test_the_tenants_program_prints_what_its_page_says(url, schema):
    example, *others = programs("tenants.md")
    program = "\n".join([example.replace("app=app)", f'app=app, schema="{schema}")'), *others])
    environment = os.environ | {"DURABLE_DATABASE_URL": url}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert f"```text\n{printed}```" in (ROOT / "docs/tenants.md").read_text()


async def test_the_calls_on_definitions_run_as_they_are_written(client):
    first, edited = (chain(node("a", "set"), output=n) for n in (1, 2))
    names = {"client": client, "graph": first, "edited": edited}
    for program in programs("definitions.md"):
        await eval(compile(program, "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    assert (await client.for_owner("globex").definitions.get("order")).owner == "globex"
    assert await client.for_owner("globex").run("order", inline=True) == 2


def test_the_fork_program_runs_as_it_is_written(url, schema):
    program = programs("time-travel.md")[0].replace("app=app)", f'app=app, schema="{schema}")')
    program = program.replace("Worker(app)", f'Worker(app, schema="{schema}")')
    environment = os.environ | {"DURABLE_DATABASE_URL": url}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == "charge\ninvalid_reference\nship to Graz\n"


def test_the_registrations_for_effects_run_as_they_are_written(monkeypatch):
    monkeypatch.setenv("ERP_SECRET", "whsec_c2VjcmV0")
    names = {}
    for program in programs("notifications.md"):
        if "app.lifecycle" in program:
            Invoices(names["app"], None, "public")
        exec(program, names)
    host = names["app"].registry.shape()
    assert (host.notifier, *host.endpoints, *host.lifecycles) == (True, "erp", "billing")


async def test_the_calls_for_operators_run_as_they_are_written(client, capsys):
    for program in programs("operating.md"):
        code = compile(program, "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        await eval(code, {"client": client})
    printed = capsys.readouterr().out
    assert "problem no_worker" in printed
    assert printed.endswith("0 0 0 0 0\n")
