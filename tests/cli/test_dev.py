import json
import signal
import subprocess

import httpx2
import psutil
import pytest

from durable.store.local import LocalDatabase
from tests.support.graphs import chain, node

SHOP = """
from durable import App
app = App()

@app.step("shop.price")
async def price(ctx):
    return {}
"""
ORDER = chain(node("a", "shop.price"))


@pytest.fixture
def dev(spawn, tmp_path):
    def start(*arguments):
        (tmp_path / "shop.py").write_text(SHOP.format(1))
        process = spawn("dev", *arguments, "--port", 0, stderr=subprocess.STDOUT)
        process.said = lambda words: process.read_until(process.stdout, words)
        return process

    return start


def have_gone(processes):
    def alive():
        return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]

    return any(not psutil.wait_procs(alive(), timeout=0.1)[1] for _ in range(300))


def test_dev_follows_edits_survives_mistakes_and_dies_whole(dev, tmp_path):
    shop, order = tmp_path / "shop.py", tmp_path / "graphs" / "order.json"
    order.parent.mkdir()
    order.write_text(json.dumps(ORDER))
    process = dev("shop:app")
    link = httpx2.URL(process.said("?token=").strip())
    with httpx2.Client(base_url=link.join("/api/v1"), trust_env=False, timeout=60) as api:
        api.headers = {"authorization": f"Bearer {link.params['token']}", "connection": "close"}

        def run():
            id = api.post("/instances", json={"definition": "order"}).json()["id"]
            return api.get(f"/instances/{id}/result?wait=30").json()["output"]

        assert run() == 1

        shop.write_text("def broken(:")
        assert "line 1" in process.said("SyntaxError")
        assert api.get("/definitions/order").json()["version"] == 1

        order.write_text("{")
        shop.write_text(SHOP.format(2))
        process.said("order.json: line 1")
        process.said("Ready")
        assert run() == 2

        order.write_text(json.dumps(chain(node("a", "shop.price"), output=3)))
        process.said("version 2")
        assert run() == 3

    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    assert children
    assert have_gone(children)


def test_dev_stops_the_local_database_that_it_started(dev, write, monkeypatch):
    monkeypatch.delenv("DURABLE_DATABASE_URL")
    try:
        process = dev("shop:app", write("order.json", ORDER))
        process.said("version 1")
        process.said("Ready")
        assert LocalDatabase().status().running
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert "Traceback" not in process.stdout.read()
        assert not LocalDatabase().status().running
        assert have_gone(children)
    finally:
        LocalDatabase().stop(immediate=True)


def test_dev_ends_when_the_app_is_misnamed(dev):
    process = dev("shop:ap")
    process.said('Did you mean "shop:app"')
    assert process.wait() == 1


async def test_dev_follows_a_built_graph_and_leaves_a_published_one(dev, client, tmp_path):
    flows, code = tmp_path / "flows.py", "import durable\norder = durable.Graph()\norder.end({})"
    flows.write_text(code.format(1))
    process = dev("shop:app", "flows:order")
    process.said("version 1")
    flows.write_text(code.format(2))
    process.said("version 2")
    await client.publish("order", chain(output="live"))
    flows.write_text(code.format(3))
    assert "--replace" in process.said("would replace version 3")
    process.said("Ready")
    assert await client.run("order", timeout=30) == "live"
