from datetime import timedelta
from functools import partial

import pytest

import durable
from durable import Assume
from tests.support.graphs import START, chain, fan_out, graph, node, ref

UNDO = {"type": "shop.call"}
ITEM = chain(
    node("work", "shop.call", compensate=UNDO),
    node("nap", "delay", {"for": "1h"}),
    output=ref("input.item"),
)
PAUSE = chain(node("nap", "delay", {"for": ref("input.pause")}), output="rested")


@pytest.fixture
def dry_run(app):
    return partial(durable.dry_run, app=app)


def mapping(inner=ITEM, **config):
    return chain(node("each", "map", {"items": ref("input"), "graph": inner, **config}))


def starting(**config):
    child = node("child", "start_workflow", {"definition": "pause", "wait": True, **config})
    done = node("done", "end", {"output": ref("steps.child.output.output")})
    return graph([START, child, done], ["start child", "child completed done", "child failed done"])


def took(run):
    return run.ended_at - run.started_at


def test_a_maps_window_decides_how_long_it_takes(dry_run):
    run = dry_run(mapping(concurrency=2), list("abcde"))
    assert (run.output["results"], took(run)) == (list("abcde"), timedelta(hours=3))
    assert [child.name for child in run.steps[1].children] == [f"each.{n}" for n in range(5)]


def test_a_large_map_is_sampled_and_says_so(dry_run):
    assume = {"each.700.work": Assume(error="bad")}
    run = dry_run(mapping(on_error="collect"), list(range(1000)), assume=assume, max_items=3)
    each = run.steps[1]
    assert [child.input["index"] for child in each.children] == [0, 1, 2, 700]
    assert (each.unwalked, each.basis, took(run)) == (996, "assumed", timedelta(hours=10))
    assert run.output["results"][:5] == [0, 1, 2, 0, 0]
    assert [error["index"] for error in run.output["errors"]] == [700]


def test_a_failed_item_cancels_the_live_ones_and_undoes_those_that_completed(dry_run):
    run = dry_run(
        mapping(concurrency=2), list("abcde"), assume={"each.3.work": Assume(error="bad")}
    )
    assert (run.failure.code, run.failure.details["index"], run.faults) == ("bad", 3, [])
    children = run.steps[1].children
    assert [child.status for child in children] == ["cancelled"] * 3 + ["failed"]
    assert [child.steps[-1].phase for child in children] == ["compensate"] * 3 + ["run"]


def test_the_first_branch_to_complete_wins_and_a_fault_is_named_for_its_branch(dry_run):
    slow, fast = (
        chain(node("nap", "delay", {"for": length}), output=length) for length in ("2d", "1d")
    )
    broken = chain(node("read", "set", {"x": ref("input.x")}))
    run = dry_run(chain(fan_out("race", "any", slow=slow, fast=fast, broken=broken)))
    assert (run.output["winner"], took(run)) == ("fast", timedelta(days=1))
    assert [child.status for child in run.steps[1].children] == ["cancelled", "completed", "failed"]
    assert [fault.node for fault in run.faults] == ["race.broken.read"]


def test_a_definition_is_walked_if_it_is_known(dry_run):
    flow, known = starting(input=ref("input")), {"pause": PAUSE}
    run = dry_run(flow, {"pause": "2d"}, definitions=known)
    assert (run.output, took(run), run.assumed) == ("rested", timedelta(days=2), [])
    assert dry_run(flow, definitions=known).input == {"pause": "PT1H"}
    assert (
        dry_run(flow, definitions=known, assume={"child.nap": "error"}).steps[1].outcome == "failed"
    )
    step = dry_run(flow, assume={"child": {"after": "3d"}}).steps[1]
    assert (step.outcome, step.basis, step.children, took(step)) == (
        "completed",
        "assumed",
        [],
        timedelta(days=3),
    )


def test_the_items_of_an_unknown_definition_get_results_that_can_be_read(dry_run):
    each = node("each", "map", {"items": [1, 2, 3], "definition": "elsewhere"})
    run = dry_run(chain(each, output=ref("steps.each.output.results.2.id")))
    assert (run.status, run.steps[1].unwalked, run.steps[1].basis) == ("completed", 3, "assumed")


def test_a_childs_start_is_checked_even_if_it_is_not_walked(dry_run):
    strict = chain(node("a", "set"))
    strict["nodes"][0] = node(
        "start", "trigger", {"schema": {"properties": {"item": {"maximum": 50}}}}
    )
    run = dry_run(mapping(strict), list(range(60)))
    assert run.faults[0].failure.code == "start_refused"


def test_a_definition_that_starts_itself_meets_the_depth_limit(dry_run):
    run = dry_run(starting(), definitions={"pause": starting()})
    assert [(fault.node.count("."), fault.failure.code) for fault in run.faults] == [
        (16, "depth_exceeded")
    ]


def test_each_level_above_a_compensation_that_fails_gives_it_another_try(dry_run):
    inner = chain(node("work", "shop.call", compensate=UNDO), node("breaks", "shop.call"))
    flow = chain(fan_out("a", only=chain(fan_out("b", only=inner))))
    assume = {"a.only.b.only.breaks": "error", "a.only.b.only.work:compensate": "error"}
    run = dry_run(flow, assume=assume)
    steps = run.steps[1].children[0].steps[1].children[0].steps
    assert [step.attempt for step in steps if step.phase == "compensate"] == [1, 2, 3]
    assert run.failure.code == "compensation_failed"


def test_a_race_fails_if_its_loser_cannot_be_undone(dry_run):
    race = chain(fan_out("race", "any", quick=chain(node("a", "set")), slow=ITEM))
    run = dry_run(race, assume={"race.slow.work:compensate": Assume(error="stuck")})
    assert (run.status, run.failure.code) == ("failed", "compensation_failed")
    assert dry_run(race).status == "completed"


def test_an_error_edge_is_told_that_a_sibling_was_not_undone(dry_run):
    both = fan_out(
        "both", bad=chain(node("nap", "delay", {"for": 1}), node("a", "shop.call")), slow=ITEM
    )
    ends = [node("done", "end"), node("caught", "end", {"output": ref("steps.both.error.code")})]
    flow = graph([START, both, *ends], ["start both", "both done", "both error caught"])
    fails = {"both.bad.a": Assume(error="broken")}
    stuck = {"both.slow.work:compensate": Assume(error="stuck")}
    assert dry_run(flow, assume=fails).output == "broken"
    assert dry_run(flow, assume=fails | stuck).output == "compensation_failed"
