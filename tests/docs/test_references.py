"""What the manual says of itself and of the source is so."""

import re

import pytest

from tests.docs.references import DOCS, PAGES, TABLES, with_current_tables
from tests.support.processes import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_the_generated_tables_are_current(page):
    assert page.read_text() == with_current_tables(page.read_text()), "Run `make docs`."


def test_every_generated_table_is_on_a_page():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in TABLES if f"<!-- make docs: {name} -->" not in manual] == []


@each_page
def test_every_link_leads_to_a_file_and_its_heading(page):
    for target, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / (target or page.name)
        assert file.exists()
        if section:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


@each_page
def test_every_source_path_and_make_target_that_is_named_exists(page):
    text = page.read_text()
    paths = re.findall(r"`((?:durable|worker|tests|examples)/[\w/.]+)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    modules = [it.replace(".", "/") for it in re.findall(r"python -m (tests[\w.]+)", text)]
    assert [it for it in modules if not any(ROOT.glob(f"{it}*"))] == []
    targets = re.findall(r"(?:`|=DIR |^)make ([\w-]+)", text, re.MULTILINE)
    assert set(targets) <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS if f"](docs/{page.name}) |" not in readme] == []
