import os
import socket
import subprocess
import sys

import pytest

from tests.support.graphs import chain, graph, node

ORDER = graph(
    [
        node("start", "trigger", {"inputs": [{"name": "amount", "type": "decimal"}]}),
        node("done", "end"),
    ],
    ["start done"],
)
SOME_ID = "00000000-0000-0000-0000-000000000000"


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_the_package_runs_as_a_module_and_lists_its_commands():
    listed = subprocess.check_output([sys.executable, "-m", "durable", "--help"], text=True)
    assert {"demo", "run", "validate", "publish", "show", "db"} <= set(listed.split())


@pytest.mark.parametrize("command", ["start", "run"])
async def test_a_bad_input_is_named_and_starts_nothing(durable, client, write, command):
    await client.publish("order", ORDER)
    what = "order" if command == "start" else write("order.json", ORDER)
    outcome = await durable(command, what, "--input", '{"amout": 1}')
    assert outcome.status == 1
    assert 'Did you mean "amount"?' in outcome.err
    assert await client.instances() == []


async def test_an_unknown_definition_offers_the_nearest(durable, client):
    await client.publish("order", ORDER)
    outcome = await durable("start", "ordr")
    assert outcome.status == 1
    assert 'Did you mean "order"? Publish one with `durable publish`' in outcome.err


@pytest.mark.parametrize("arguments", [["show"], ["retry"], ["cancel"], ["signal", "go"]])
@pytest.mark.parametrize("id", [SOME_ID, "nonsense"])
async def test_an_unknown_instance_points_to_the_list(durable, client, arguments, id):
    outcome = await durable(arguments[0], id, *arguments[1:])
    assert outcome.status == 1
    assert "`durable list` shows ids" in outcome.err


@pytest.mark.parametrize("command", ["list", "demo"])
def test_an_unreachable_database_is_named_without_its_password(spawn, closed_port, command):
    url = f"postgresql://me:hunter2@127.0.0.1:{closed_port}/shop"
    outcome = spawn(command, "--database", url).finish()
    assert outcome.status == 1
    assert f"Cannot connect to PostgreSQL at 127.0.0.1:{closed_port}/shop" in outcome.err
    assert "Check that it is running" in outcome.err
    assert "hunter2" not in outcome.err


@pytest.mark.parametrize("arguments", [["list"], ["start", "k"], ["publish", "g.json"]])
async def test_a_missing_schema_says_to_migrate(durable, write, schema, arguments):
    write("g.json", ORDER)
    outcome = await durable(*arguments)
    assert outcome.status == 1
    assert f'The schema "{schema}" has no durable tables' in outcome.err
    assert "`durable migrate`" in outcome.err


async def test_a_missing_app_is_named(durable, write, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    outcome = await durable("run", write("g.json", chain(node("a", "x.y"))), "--app", "nope:app")
    assert outcome.status == 1
    assert 'There is no module "nope"' in outcome.err


@pytest.mark.parametrize("arguments", [["lst"], ["show"], ["list", "--limit", "many"]])
async def test_a_misused_command_points_to_the_help(durable, arguments):
    outcome = await durable(*arguments)
    assert outcome.status == 2
    assert "--help" in outcome.err


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_ends_the_command_in_good_order(spawn, write, form):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn("validate", write("g.json", ORDER), *form, stdout=writer)
    os.close(writer)
    assert process.stderr.read() == "error: The output could not be written: Broken pipe.\n"
    assert process.wait() == 141
