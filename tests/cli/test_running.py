import asyncio
import signal
from pathlib import Path

import pytest

from tests.support.graphs import START, chain, graph, node, ref

ECHO = chain(node("a", "set", {"n": 1}), output=ref("input"))
WAITS = chain(node("paid", "wait", {"event": "paid", "correlation": "A1"}))
APP = """
from durable import App
app = App()
print("importing")

@app.step("test.double")
def double(ctx):
    print("doubling")
    return ctx.input * 2
"""


def test_run_keeps_stdout_for_the_result(spawn, write):
    Path("steps.py").write_text(APP)
    file = write("g.json", chain(node("twice", "test.double")))
    outcome = spawn("run", file, "--app", "steps:app", "--input", "-").finish("21")
    assert (outcome.status, outcome.out) == (0, "42\n")
    assert "twice completed 42" in outcome.err
    assert "doubling" in outcome.err


async def test_run_fails_when_its_instance_does(durable, write):
    ending = node("no", "end", {"status": "failed", "reason": "Out of stock"})
    outcome = await durable("run", write("g.json", graph([START, ending], ["start no"])))
    assert (outcome.status, outcome.out) == (1, "")
    assert 'failed at node "no" with ended_by_graph: Out of stock' in outcome.err


async def test_run_leaves_other_instances_alone(durable, write, client):
    await client.publish("echo", ECHO)
    other = await client.start("echo", "theirs")
    assert (await durable("run", write("echo.json", ECHO), "--input", '"mine"')).json == "mine"
    assert "No worker is running" in (await other.describe()).why


async def test_an_event_from_another_terminal_reaches_a_run(spawn, durable, write):
    process = spawn("run", write("g.json", WAITS))
    process.read_until(process.stderr, 'waiting for the event "paid" with correlation "A1"')
    await durable("emit", "paid", "--correlation", "A1", "--payload", '{"by": "card"}')
    assert process.finish().json == {"payload": {"by": "card"}}


async def test_ctrl_c_keeps_the_instance_and_the_same_key_goes_on_with_it(spawn, durable, write):
    arguments = ("run", write("g.json", WAITS), "--idempotency-key", "k")
    process = spawn(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    process.read_until(process.stderr, "waiting for the event")
    process.send_signal(signal.SIGINT)
    outcome = process.finish()
    (instance,) = (await durable("list", "--json")).json
    assert outcome.status == 130
    assert f"durable terminate {instance['id']}" in outcome.err

    await durable("signal", instance["id"], "paid", "--payload", "7")
    assert (await durable(*arguments)).json == {"payload": 7}


async def test_start_prints_an_id_and_a_repeated_key_prints_the_same(durable, client):
    await client.publish("echo", ECHO)
    arguments = ("start", "echo", "--input", "[1]", "--idempotency-key", "k")
    instance_id = (await durable(*arguments)).out.strip()
    assert (await client.instance(instance_id).describe()).input == [1]
    assert (await durable(*arguments, "--json")).json == {"id": instance_id}


async def test_start_can_wait_for_the_result(durable, client, start_worker):
    await client.publish("echo", ECHO)
    await start_worker()
    assert (await durable("start", "echo", "--input", "-5", "--wait")).json == -5


async def test_a_wait_that_times_out_says_why(durable, client):
    await client.publish("echo", ECHO)
    outcome = await durable("start", "echo", "--wait", "--timeout", "0.1")
    assert outcome.status == 1
    assert "did not end within 0.1 s. No worker is running" in outcome.err


@pytest.mark.parametrize("options", [[], ["--app", "bare_steps:app"]])
async def test_a_command_that_loads_an_app_still_stores_through_the_codec(
    durable, db, write, tmp_path, options
):
    (tmp_path / "bare_steps.py").write_text("from durable import App\napp = App()")
    (tmp_path / "sealed.py").write_text(
        "from durable import App\n"
        "class Backwards:\n"
        "    name = 'backwards'\n"
        "    encode = decode = staticmethod(lambda data: data[::-1])\n"
        "app = App(codec=Backwards())"
    )
    echo = write("echo.json", chain(output=ref("input")))
    ran = await durable("run", echo, "--input", '"card"', "--codec", "sealed:app", *options)
    assert ran.json == "card"
    assert (await db.fetchval("SELECT input FROM instances")).startswith("!backwards:")


async def test_progress_goes_on_after_a_restart(spawn, client, write):
    again = {"field": "input", "op": "equals", "value": "first"}
    nodes = [
        START,
        node("hear", "wait", {"event": "go"}),
        node("first", "condition", {"when": again}),
        node("again", "end", {"restart": {"input": "second"}}),
        node("done", "end"),
    ]
    edges = ["start hear", "hear received first", "first true again", "first false done"]
    process = spawn("run", write("loop.json", graph(nodes, edges)), "--input", '"first"')
    for _ in ("first", "second"):
        await asyncio.to_thread(process.read_until, process.stderr, "start completed")
        (found,) = await client.instances()
        await client.instance(found.id).signal("go")
    assert (await asyncio.to_thread(process.finish)).status == 0
