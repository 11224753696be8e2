import asyncio
import threading

import pytest

from durable import LimitExceeded, dry_run, explore
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import until


def spinning(body):
    return graph(
        [START, node("again", "loop", {"max": 10**6}), body, node("done", "end")],
        [
            "start again",
            f"again continue {body['id']}",
            f"{body['id']} again",
            "again exhausted done",
        ],
        limits={"max_steps": 10**6},
    )


def test_a_million_pure_steps_are_not_all_walked():
    run = dry_run(spinning(node("a", "set")), timeout=100)
    assert (run.status, run.stopped) == (
        "running",
        "It has walked 50,000 steps, which is its limit.",
    )


def test_the_values_that_it_reports_are_bounded():
    run = dry_run(spinning(node("a", "a.b", {"all": ref("input")})), "x" * 4_000_000, timeout=100)
    assert "134,217,728 bytes" in run.stopped


def test_endless_retries_stop_at_the_end_of_the_calendar():
    flow = chain(node("a", "a.b", retry={"max_attempts": None, "backoff": ["P30000D"]}))
    assert "9999" in dry_run(flow, assume={"a": {"failures": 10**9}}).stopped


@pytest.mark.parametrize("call", [dry_run, explore])
def test_a_walk_stops_at_its_timeout(call):
    call(chain(node("a", "set")))  # The first call of a process also builds the format's models.
    assert "`timeout`" in call(chain(node("a", "set")), timeout=0.000_001).stopped


def test_children_that_multiply_share_one_limit():
    flow = chain(node("a", "set", {"big": "x" * 1_000_000}), output=0)
    for _ in range(8):
        flow = chain(node("each", "map", {"items": [1, 2], "graph": flow}), output=0)
    assert "bytes" in dry_run(flow, timeout=100).stopped


@pytest.mark.parametrize("awaits", [False, True])
async def test_one_step_that_would_never_end_is_interrupted(app, awaits):
    @app.step("t.spin")
    async def spin(ctx):
        pass

    @spin.simulate
    async def for_ever(ctx):
        while True:
            if awaits:
                await asyncio.Event().wait()

    with pytest.raises(LimitExceeded, match="outlasted its limit of 1 s"):
        dry_run(chain(node("a", "t.spin")), app=app, timeout=1)
    await until(lambda: "dry run" not in [thread.name for thread in threading.enumerate()])
