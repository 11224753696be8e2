"""Each example's command, run as it is written. Its own tests are beside it."""

import json
import os
import re
import subprocess
import sys

import httpx2
import pytest

from durable_worker.command import command as worker_command
from tests.support.processes import ROOT, WorkerProcess
from tests.support.waiting import until

ENDINGS = {
    "travel": "Tokyo: The card was declined. Its bookings were cancelled.",
    "batch_import": "9996, 'rejected_lines': [2, 2502, 5002, 7502], 'failed_batches': []}",
    "subscription": "the last month refunded: 36 charges",
}


@pytest.fixture
def variables(url, schema, client):
    # An example's tables are made wherever the search path begins.
    own = f"{url}{'&' if '?' in url else '?'}search_path={schema}"
    named = {"DURABLE_DATABASE_URL": own, "DURABLE_TEST_DATABASE_URL": url}
    return os.environ | named | {"DURABLE_SCHEMA": schema, "PORT": "0"}


def command(example):
    return [sys.executable, ROOT / "examples" / example / "main.py"]


def run(example, variables):
    return subprocess.check_output(command(example), env=variables, text=True)


async def test_the_orders_example_ships_one_order_and_declines_another(variables, db):
    printed = run("orders", variables)
    assert "A1: {'entry': 1, 'tracking': 'TRACK-1'}" in printed
    assert "pickup, attempt 1: failed\n  pickup, attempt 2: completed" in printed
    assert "A2: The card was declined." in printed
    ledger = await db.fetch("SELECT order_id, amount::text FROM example_ledger")
    assert list(map(tuple, ledger)) == [("A1", "19.90")]


@pytest.mark.parametrize(("example", "ending"), ENDINGS.items(), ids=list(ENDINGS))
async def test_an_example_runs_to_its_end(variables, example, ending):
    assert run(example, variables).strip().endswith(ending)


async def test_the_purchases_example_serves_requests_and_runs_its_own_worker(variables, tmp_path):
    async def approved():
        return (await http.get("/purchases")).json()[0]["state"] == "approved"

    server = WorkerProcess(command("purchases"), tmp_path / "log", env=variables)
    try:
        address = (await until(lambda: re.search(r"http://127\.0\.0\.1:\d+", server.log)))[0]
        clerk = {"X-User": "acme-clerk"}
        async with httpx2.AsyncClient(base_url=address, headers=clerk, trust_env=False) as http:
            reply = await http.post("/purchases", json={"item": "Pen", "amount": 2})
            assert reply.status_code == 201
            await until(approved)
    finally:
        server.terminate()
        await server.exited()


def test_the_deployment_gives_a_worker_settings_that_it_takes(monkeypatch):
    """Building and running it would take Docker and a registry of images."""
    files = "".join(file.read_text() for file in (ROOT / "examples/deployment").iterdir())
    settings = dict(re.findall(r"(DURABLE_\w+)(?:=|: )(\S+)", files))
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    _, *arguments = json.loads(re.search(r"^CMD (.*)", files, re.MULTILINE)[1])
    (options,) = worker_command.parse_args(arguments)[1].args
    assert options.app == "shop:app"
    assert set(settings.values()) <= set(map(str, vars(options).values()))


def test_no_example_goes_without_a_test():
    here = {*ENDINGS, "orders", "purchases", "deployment"}
    in_the_manual = {"encryption"}
    folders = {folder.name for folder in (ROOT / "examples").glob("[a-z]*")}
    assert folders == here | in_the_manual
