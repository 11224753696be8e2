"""Every block of the manual is run. `follow.py` says how, and lists the few that are not.

A block of JSON that is not saved as a file is a graph or a part of one, and is published.
"""

import asyncio
import json
import os
import shutil
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import asyncpg
import pytest

from durable import Client
from durable.store.local import LocalDatabase
from tests.docs import fragments
from tests.docs.follow import NOT_RUN, Astray, follow, read_blocks
from tests.docs.references import PAGES
from tests.support.processes import ROOT
from tests.support.receiver import Receiver

BLOCKS = {str(page.relative_to(ROOT)): read_blocks(page.read_text()) for page in PAGES}
# A test puts a receiver and a free port of its own in place of these.
COLLECTOR, UI_PORT = "localhost:4318", "8700"


def is_fragment(block):
    return block.language == "json" and not block.file


@pytest.fixture
def environment(tmp_path, pytestconfig):
    """A reader's, with a local database of its own. A developer's settings must not steer it."""
    local = LocalDatabase(tmp_path / "data")
    yield {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("DURABLE_", "OTEL_", "PYTEST_")) or name == "DURABLE_POSTGRES_BIN"
    } | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "DURABLE_DATA_DIR": str(local.directory),
        "PYTEST_ADDOPTS": " ".join(pytestconfig.getini("addopts")),
        "no_proxy": "*",
    }
    local.stop(immediate=True)


@pytest.fixture
async def empty_database(url):
    name, parts = f"manual_{uuid4().hex[:12]}", urlsplit(url)
    admin = await asyncpg.connect(url)
    await admin.execute(f"CREATE DATABASE {name}")
    own = f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}".rstrip("?")
    async with Client(own) as client:
        await client.migrate()
    yield own
    await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await admin.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_the_tutorial_does_what_it_says_in_an_empty_folder(tmp_path, environment):
    follow(BLOCKS["docs/tutorial.md"], tmp_path, environment)


def test_the_readme_does_what_it_says_in_a_clone(tmp_path, environment):
    shutil.copytree(ROOT / "examples/orders", tmp_path / "examples/orders")
    follow(BLOCKS["README.md"], tmp_path, environment)


@pytest.mark.parametrize(
    "page",
    [
        page
        for page, blocks in BLOCKS.items()
        if page not in ("README.md", "docs/tutorial.md")
        and not all(is_fragment(it) or it.is_left_out for it in blocks)
    ],
)
async def test_a_page_does_what_it_says(page, tmp_path, environment, empty_database):
    """It begins as the README tells a reader to: in examples/orders, with an empty database."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment["DURABLE_DATABASE_URL"] = environment["DURABLE_TEST_DATABASE_URL"] = empty_database
    async with Receiver() as collector:
        text = (ROOT / page).read_text().replace(COLLECTOR, collector.address)
        blocks = read_blocks(text.replace(UI_PORT, str(free_port())))
        steps = [block for block in blocks if not is_fragment(block)]
        await asyncio.to_thread(follow, steps, tmp_path / "examples/orders", environment)
    assert bool(collector.requests) == (collector.address in text)


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(block, id=f"{page}:{block.line}")
        for page, blocks in BLOCKS.items()
        for block in filter(is_fragment, blocks)
    ],
)
async def test_a_graph_or_a_part_of_one_can_be_published(block, client, app):
    await fragments.publish(json.loads(block.code), client, app)


def test_every_saved_file_is_used_and_every_exception_is_needed():
    for blocks in BLOCKS.values():
        for index, block in enumerate(blocks):
            later = "".join(it.code for it in blocks[index + 1 :])
            assert not block.file or Path(block.file).stem in later
    codes = [block.code for blocks in BLOCKS.values() for block in blocks]
    assert [it for it in NOT_RUN if not any(code.startswith(it) for code in codes)] == []


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```yaml\na: 1\n```", "nothing runs"),
        ("```\nbare\n```", "nothing runs"),
        ("```text\nprinted by nothing\n```", "nothing runs"),
        ("- In a list:\n  ```sh\n  false\n  true\n  ```", "failed"),
        ("```sh fails\necho a\n```\n```text\na\n```", "failed"),
        ("```sh\necho a; echo b\n```\n```text\nb\na\n```", "did not print"),
        ("```sh\nfalse &\n```", "in the background"),
        ("```python\nimport asyncio\nawait asyncio.sleep(None)\n```", "failed"),
        ("```python\nprint(1)\n```", "other lines"),
        ("```python\nprint(1)\n```\n```text\n2\n```", "did not print"),
    ],
)
def test_a_page_that_is_wrong_is_caught(page, complaint, tmp_path):
    with pytest.raises(Astray, match=complaint):
        follow(read_blocks(page), tmp_path, os.environ)
