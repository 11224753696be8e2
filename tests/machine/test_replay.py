import json
import random
from functools import partial

import pytest

from durable import InvalidGraph, NotRetryable, ReplayMismatch, SignalKind, replay
from durable.machine import compatibility, events, fork_points
from durable.machine.records import Listener
from durable.machine.replay import fold
from durable.machine.state import decode_state, encode_state
from durable.machine.step_runs import step_runs
from tests.support.driving import T0, Driver
from tests.support.graphs import START, chain, graph, node, ref

TANGLE = graph(
    [
        START,
        node("outer", "loop", {"max": 3}),
        node("inner", "loop", {"max": 2}),
        node("a", "t.a", {"at": ref("now"), "last": ref("vars.last", default=None)}),
        node("note", "set", {"last": ref("steps.a.output"), "due": {"relative": "1h"}}),
        node("b", "t.b"),
        node("done", "end", {"output": ref("vars")}),
    ],
    [
        "start outer",
        "outer continue inner",
        "outer exhausted done",
        "inner continue a",
        "inner exhausted outer",
        "a note",
        "a error outer",
        "note b",
        "b inner",
    ],
    timeout="1h",
)
VALUES = [None, 1.0, -0.0, 10**30, "\0é", "2030-01-31T00:00:00Z", {"ref": "input"}, [True]]


def wander(rng):
    """Yield a driver after each of some random moves that a worker or an operator could make."""
    driver = Driver(TANGLE, rng.choice(VALUES))
    for _ in range(40):
        yield driver
        state, value = driver.state, rng.choice(VALUES)
        stage = state.stage
        if stage == "ended":
            try:
                driver.feed(events.Retried)
            except NotRetryable:
                return
        elif rng.random() < 0.04:
            stops = [(events.CancelRequested, "why"), (events.TimedOut,), (events.Terminated,)]
            driver.feed(*rng.choice(stops))
        elif stage == "ending":
            driver.end()
        elif stage == "parked":
            driver.wake(SignalKind.EVENT, "k", value, 1)
        elif stage == "backing_off":
            driver.wake()
        else:
            moves = [
                driver.fail,
                partial(driver.stumble, max_attempts=2, backoff=(1.5,)),
                partial(driver.report, events.StepInterrupted, events.Interruption.LEASE_LOST),
            ]
            if state.work.phase == "cancel":
                moves += [driver.clean_up] * 3
            else:
                moves += [partial(driver.complete, "next", value)] * 4
                moves += [partial(driver.park, listeners=(Listener("k", "e", T0),), state=value)]
            rng.choice(moves)()


def test_a_snapshot_taken_anywhere_and_folded_on_equals_the_whole_fold():
    stages = set()
    for seed in range(40):
        snapshots = []
        for driver in wander(random.Random(seed)):
            snapshots.append((len(driver.history), encode_state(driver.state)))
            stages.add(driver.state.stage)
        stored = events.decode_events(events.encode_events(driver.history))
        whole = fold(driver.program, stored).state
        assert whole == driver.state
        for length, snapshot in snapshots:
            state = fold(driver.program, stored[length:], decode_state(snapshot)).state
            assert state == whole, seed
            assert encode_state(state) == encode_state(whole), seed
        attempts = [(s.node, s.visit, s.attempt) for s in driver.steps() if s.phase == "run"]
        assert len(set(attempts)) == len(attempts), seed
    assert stages == {"attempting", "parked", "backing_off", "ending", "ended"}


def test_a_history_exported_as_json_replays(tmp_path):
    path = tmp_path / "graph.json"
    path.write_text(json.dumps(TANGLE))
    for seed in range(5):
        *_, driver = wander(random.Random(seed))
        assert replay(path, json.loads(events.encode_events(driver.history))) == driver.state


def test_a_history_that_does_not_fit_says_where_it_parts():
    history = Driver(chain(node("a", "t.a"))).complete().history
    with pytest.raises(ReplayMismatch, match=r'step_completed for node "a".* at node "b"'):
        replay(chain(node("b", "t.a")), history)
    with pytest.raises(ReplayMismatch, match="failed with invalid_reference"):
        replay(chain(node("a", "t.a", {"x": ref("input.missing")})), history)


@pytest.mark.parametrize(
    "history", [[], None, [{"type": "started"}], [events.Started(T0, "id", None, {}, 99)]]
)
def test_what_is_no_history_of_this_release_is_refused(history):
    with pytest.raises(ReplayMismatch):
        replay(TANGLE, history)


@pytest.mark.parametrize(
    "broken",
    [
        graph([node("done", "end")], []),
        graph([START], ["start nowhere"]),
        chain(node("c", "condition")),
    ],
)
def test_a_graph_that_cannot_run_is_refused_with_findings(broken):
    with pytest.raises(InvalidGraph):
        replay(broken, Driver(TANGLE).history)


def test_an_upgrade_anywhere_to_an_equal_graph_changes_neither_state_nor_steps():
    for seed in range(15):
        for driver in wander(random.Random(seed)):
            if driver.state.stage != "ended" and len(driver.history) % 7 == 0:
                moved = compatibility.for_upgrade(driver.program, driver.program, driver.history)
                assert moved.state == driver.state, seed
                driver.feed(events.Upgraded, 2, 1, TANGLE, driver.state.config)
        assert replay(TANGLE, driver.history) == driver.state, seed
        plain = [event for event in driver.history if event.type != "upgraded"]
        assert driver.steps() == step_runs(driver.program, plain), seed


def test_a_fork_at_any_visit_keeps_exactly_the_steps_before_it():
    for seed in range(15):
        *_, driver = wander(random.Random(seed))
        program, runs = driver.program, driver.steps()
        for place, run in enumerate(runs):
            if (run.phase, run.attempt) != ("run", 1):
                continue
            kept = driver.history[: fork_points.cut(program, driver.history, run.node, run.visit)]
            history = [*kept, events.Forked(T0, "id-2", "id-1", run.node, run.visit, 1, 1)]
            state = compatibility.for_fork(program, program, history).state
            assert state == replay(TANGLE, history), seed
            assert (state.node, state.visit, state.unread) == (run.node, run.visit, "deadline")
            assert step_runs(program, history) == runs[:place], seed
