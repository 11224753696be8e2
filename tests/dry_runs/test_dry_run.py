import json
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from pydantic_core import to_json

import durable
from durable import Assume, Assumption, Done, Fail, InvalidGraph, InvalidInput, Retry, Wait
from tests.support.graphs import START, chain, graph, node, ref, triggered

T0 = datetime(2030, 1, 31, 12, tzinfo=UTC)  # A Thursday.
DONE, LOST = node("done", "end"), node("lost", "end", {"status": "failed"})
U1 = [{"kind": "user", "id": "u1"}]
NOTIFY = {"type": "notify", "notification": "late", "recipients": U1}


@pytest.fixture
def dry_run(app):
    return partial(durable.dry_run, app=app, at=T0)


def order(**keys):
    charge = node("charge", "shop.charge", {"cents": ref("input.cents")}, **keys)
    done = node("done", "end", {"output": ref("steps.charge.output")})
    return graph(
        [START, charge, done, LOST], ["start charge", "charge paid done", "charge declined lost"]
    )


def waiting(kind, config, outcomes, **keys):
    edges = [f"it {outcome} done" for outcome in outcomes.split()]
    return graph([START, node("it", kind, config, **keys), DONE], ["start it", *edges])


def made_up(run):
    return {each.name: each.value for each in run.assumed if each.made_up}


def times(run, node):
    return [step.started_at - T0 for step in run.steps if step.node == node]


def test_it_takes_the_first_outcome_and_makes_an_output_from_the_schema(dry_run):
    run = dry_run(order(), {"cents": 5})
    assert (run.status, run.path, run.faults) == ("completed", ["start", "charge", "done"], [])
    assert [(step.input, step.basis) for step in run.steps[:2]] == [
        (None, "computed"),
        ({"cents": 5}, "assumed"),
    ]
    assert made_up(run) == {"steps.charge.outcome": "paid", "steps.charge.output": run.output}
    receipt = dry_run.keywords["app"].shapes()["shop.charge"].output.validate_python(run.output)
    assert (receipt.currency, receipt.lines[0].quantity) == ("EUR", 3)
    assert json.loads(to_json(run))["steps"][1]["started_at"] == "2030-01-31T12:00:00Z"


def test_what_the_caller_assumes_is_told_apart_from_what_is_made_up(dry_run):
    run = dry_run(order(), assume={"charge": Assume("declined", output={"why": "funds"})})
    assert (run.path[-1], run.failure.code, run.faults) == ("lost", "ended_by_graph", [])
    assert run.assumed == [
        Assumption("input", {"cents": 1}, made_up=True),
        Assumption("steps.charge.outcome", "declined", made_up=False),
        Assumption("steps.charge.output", {"why": "funds"}, made_up=False),
    ]


def test_an_output_with_no_schema_has_what_later_steps_read_in_the_form_that_they_need(dry_run):
    each = chain(
        node("charge", "shop.call", {"sku": ref("input.item.sku")}), output=ref("input.item.id")
    )
    flow = chain(
        node("fetch", "shop.call"),
        node("keep", "set", {"order": ref("steps.fetch.output.order")}),
        node("nap", "delay", {"for": ref("vars.order.grace")}),
        node("hold", "delay", {"until_field": "vars.order.due"}),
        node("each", "map", {"items": ref("vars.order.lines"), "graph": each}),
        output={"format": "{steps.each.output.results.1.text} {steps.fetch.output.tags.2}"},
    )
    run = dry_run(flow)
    assert (run.faults, run.ended_at - T0) == ([], timedelta(days=30))
    assert run.output == "<steps.fetch.output.order.lines.1.id.text> <steps.fetch.output.tags.2>"


@pytest.mark.parametrize(
    ("kind", "config", "outcomes"),
    [
        ("delay", {"for": {"amount": ref("input.n"), "unit": ref("input.unit")}}, "next"),
        (
            "approval",
            {"approvers": ref("input.who"), "expires_in": ref("input.time")},
            "approved rejected expired",
        ),
        ("notify", {"notification": ref("input.what"), "recipients": ref("input.who")}, "next"),
        ("wait", {"event": ref("input.name"), "until": ref("input.end")}, "received timed_out"),
    ],
)
def test_a_made_up_input_fits_the_built_in_that_reads_it(dry_run, kind, config, outcomes):
    run = dry_run(waiting(kind, config, outcomes))
    assert (run.faults, run.steps[1].outcome) == ([], outcomes.split()[0])


def test_a_sample_that_was_given_is_not_completed(dry_run):
    run = dry_run(order(), {})
    assert (run.status, run.node, run.failure.code) == ("failed", "charge", "invalid_reference")
    assert [(fault.node, fault.failure) for fault in run.faults] == [("charge", run.failure)]
    assert dry_run(order(), {"cents": "many"}).faults[0].failure.code == "invalid_config"


@pytest.mark.parametrize(
    "declared",
    [
        {
            "inputs": [
                {"name": "a", "type": "integer", "required": True, "rules": ["min:5", "max:7"]},
                {"name": "b", "type": "text", "required": True, "rules": ["max:3"]},
                {"name": "c", "type": "select", "options": ["x", "y"], "required": True},
                *(
                    {"name": kind, "type": kind, "required": True}
                    for kind in ("email", "url", "date", "money")
                ),
            ]
        },
        {
            "schema": {
                "type": "object",
                "required": ["a", "tree"],
                "properties": {
                    "a": {"type": "number", "exclusiveMinimum": 4},
                    "tree": {"$ref": "#/$defs/t"},
                },
                "$defs": {"t": {"type": "object", "properties": {"on": {"const": 3}}}},
            }
        },
    ],
)
def test_an_input_is_checked_as_a_start_would_and_a_made_up_one_passes(dry_run, declared):
    flow = triggered(declared, node("a", "set"), output=ref("input.a"))
    assert dry_run(flow).output == 5
    with pytest.raises(InvalidInput, match=r"(?s)A start would be refused.*required"):
        dry_run(flow, {})


def test_a_triggers_condition_refuses_a_sample_and_shapes_a_made_up_one(dry_run):
    large = {"field": "trigger.payload.total", "op": "gt", "value": 100}
    flow = triggered({"trigger": "event", "event": "sold", "condition": large}, node("a", "set"))
    assert dry_run(flow).output == {"event": "sold", "payload": {"total": 101}}
    with pytest.raises(InvalidInput, match="trigger's condition"):
        dry_run(flow, {"total": 3})


def test_assumed_failures_are_retried_by_the_policy(dry_run):
    run = dry_run(order(), assume={"charge": {"failures": 3}})
    assert (run.status, run.faults) == ("completed", [])
    assert times(run, "charge") == [timedelta(seconds=n) for n in (0, 1, 3, 7)]
    run = dry_run(
        order(retry={"max_attempts": 2, "backoff": [60]}), assume={"charge": {"failures": 9}}
    )
    assert [(step.phase, step.attempt) for step in run.steps[1:]] == [
        ("run", 1),
        ("run", 2),
        ("cancel", 1),
    ]
    assert (run.failure.code, run.ended_at - T0) == ("assumed_failure", timedelta(minutes=1))


def test_a_step_that_takes_time_meets_its_timeout_and_the_instances(dry_run):
    assert times(dry_run(order(), assume={"charge": {"after": "5m"}}), "done") == [
        timedelta(minutes=5)
    ]
    slow = {"charge": {"after": "1h"}}
    run = dry_run(order(timeout="2m", retry={"max_attempts": 1}), assume=slow)
    assert (run.failure.code, run.ended_at - T0) == ("step_timeout", timedelta(minutes=2))
    run = dry_run(order(timeout="2h") | {"settings": {"timeout": "3m"}}, assume=slow)
    assert (run.failure.code, run.ended_at - T0) == ("instance_timeout", timedelta(minutes=3))
    assert run.steps[1].status == "cancelled"


def test_delays_follow_business_time(dry_run):
    hours = {"amount": 16, "unit": "business_hours", "calendar": "office"}
    run = dry_run(chain(node("nap", "delay", {"for": hours}), timezone="Europe/Vienna"))
    assert (run.ended_at, run.timezone) == (T0 + timedelta(days=4), "Europe/Vienna")
    assert run.assumed == []


@pytest.mark.parametrize(
    ("assume", "outcome", "days", "escalations"),
    [
        ({}, "received", 0, []),
        ({"after": "4d"}, "received", 4, [2]),
        ({"after": "9d"}, "timed_out", 7, [2, 5]),
        ("timed_out", "timed_out", 7, [2, 5]),
    ],
)
def test_a_wait_escalates_for_as_long_as_it_lasts(dry_run, assume, outcome, days, escalations):
    levels = [{"after": after, "actions": [NOTIFY]} for after in ("2d", "3d")]
    flow = waiting(
        "wait", {"event": "go", "timeout": "7d"}, "received timed_out", escalations=levels
    )
    run = dry_run(flow, assume={"it": assume})
    _, wait, *actions, _ = run.steps
    assert (wait.outcome, wait.deadline - T0, (run.ended_at - T0).days) == (
        outcome,
        timedelta(days=7),
        days,
    )
    assert [(action.started_at - T0).days for action in actions] == escalations
    assert all(action.input["notification"] == "late" for action in actions)


def test_an_event_that_was_given_must_pass_the_filter(dry_run):
    flow = waiting(
        "wait", {"event": "go", "where": {"field": "trigger.n", "op": "gt", "value": 5}}, "received"
    )
    assert dry_run(flow).steps[1].output == {"payload": {"n": 6}}
    assert dry_run(flow, assume={"it": {"output": {"payload": {"n": 9}}}}).status == "completed"
    run = dry_run(flow, assume={"it": {"output": {"payload": {"n": 1}}}})
    assert (run.status, run.node, run.ended_at) == ("waiting", "it", None)
    assert "for ever" in run.stopped


def test_a_condition_that_does_not_hold_is_assumed_to_come_true(dry_run):
    flow = waiting("wait", {"condition": {"field": "subject.total", "op": "gt", "value": 5}}, "met")
    bases = [dry_run(flow, subject_fields={"total": total}).steps[1].basis for total in (9, 1)]
    assert bases == ["computed", "assumed"]


def test_a_step_of_the_apps_that_waits_escalates_too(dry_run):
    levels = [
        {"after": "1d", "actions": [{"type": "reassign", "to": [{"kind": "role", "role": "r"}]}]}
    ]
    run = dry_run(
        waiting("shop.ticket", {}, "next", escalations=levels), assume={"it": {"after": "2d"}}
    )
    assert [(step.type, (step.ended_at - T0).days) for step in run.steps[1:3]] == [
        ("shop.ticket", 2),
        ("reassign", 1),
    ]


def test_an_approval_that_nobody_could_give_is_a_fault(dry_run):
    config = {
        "approvers": [{"kind": "field", "field": "subject.manager"}],
        "exclude": [{"kind": "triggered_by"}],
    }
    flow = waiting("approval", config, "approved rejected")
    run = dry_run(flow, subject_fields={"manager": "u1"}, by="u2")
    assert [decision["user"] for decision in run.steps[1].output["decisions"]] == ["u1"]
    assert (
        dry_run(flow, subject_fields={"manager": "u1"}, by="u1").faults[0].failure.code
        == "no_approvers"
    )


def test_later_steps_read_what_was_written_to_the_sample_subject(dry_run):
    flow = graph(
        [
            START,
            node("open", "set_field", {"field": "subject.state", "value": ref("input")}),
            node("pay", "transition", {"transition": "pay"}),
            node(
                "done",
                "end",
                {"output": [ref("subject.state"), ref("subject.total"), ref("owner.plan")]},
            ),
        ],
        ["start open", "open pay", "pay transitioned done", "pay denied done"],
    )
    run = dry_run(flow, "open", subject_fields={"total": 7})
    assert (run.output, made_up(run)["owner.plan"]) == (["paid", "7", "free"], "free")
    run = dry_run(flow, "void", owner_fields={"plan": "gold"})
    assert (run.steps[2].outcome, run.output) == ("denied", ["void", "1", "gold"])
    assert made_up(run) == {"subject.total": "1"}


def test_compensations_run_in_reverse_and_can_be_assumed_to_fail(dry_run):
    def undone(id):
        undo = {"type": "shop.call", "config": {"of": ref(f"steps.{id}.output.id")}}
        return node(id, "shop.call", compensate=undo)

    flow = chain(undone("a"), undone("b"), undone("c"))
    run = dry_run(flow, assume={"c": Assume(error="sold_out")})
    assert [(step.node, step.input) for step in run.steps if step.phase == "compensate"] == [
        (id, {"of": f"<steps.{id}.output.id>"}) for id in "ba"
    ]
    assert (run.failure.code, run.path) == ("sold_out", ["start", "a", "b", "c"])
    run = dry_run(flow, assume={"c": "error", "b:compensate": "error"})
    assert (run.failure.code, run.node) == ("compensation_failed", "b")


def test_each_visit_has_its_assumption_and_the_last_repeats(dry_run):
    flow = graph(
        [
            START,
            node("again", "loop", {"max": 4}),
            node("charge", "shop.charge", {"cents": 1}),
            DONE,
        ],
        [
            "start again",
            "again continue charge",
            "again exhausted done",
            "charge paid again",
            "charge declined again",
        ],
    )

    def outcomes(**assume):
        return [
            step.outcome for step in dry_run(flow, assume=assume).steps if step.node == "charge"
        ]

    assert outcomes() == ["paid"] * 4
    assert outcomes(charge=["declined", "paid", "declined"]) == [
        "declined",
        "paid",
        "declined",
        "declined",
    ]
    assert outcomes(again=["continue", "exhausted"]) == ["paid"]


def test_a_step_in_a_cycle_with_no_count_gets_its_next_outcome(dry_run):
    flow = graph(
        [
            START,
            node("charge", "shop.charge", {"cents": 1}),
            node("nap", "delay", {"for": 9}),
            DONE,
        ],
        ["start charge", "charge paid nap", "nap charge", "charge declined done"],
        limits={"max_steps": 50},
    )
    assert dry_run(flow).path == ["start", "charge", "nap", "charge", "done"]
    assert dry_run(flow, assume={"charge": "paid"}).faults[0].failure.code == "step_limit_exceeded"


def test_a_condition_can_be_overruled(dry_run):
    flow = waiting("condition", {"when": {"field": "input", "op": "gt", "value": 5}}, "true false")
    step = dry_run(flow, 9, assume={"it": False}).steps[1]
    assert (step.outcome, step.basis) == ("false", "assumed")


def test_restarts_are_followed_twice(dry_run):
    again = node("done", "end", {"restart": {"input": {"n": 2}}})
    flow = graph([START, node("nap", "delay", {"for": "P1M"}), again], ["start nap", "nap done"])
    run = dry_run(flow, {"n": 1})
    assert (run.path, run.restarts, run.status) == (["start", "nap", "done"] * 3, 2, "running")
    assert (run.steps[2].outcome, run.steps[3].output["input"]) == ("restart", {"n": 2})
    assert (run.steps[-1].started_at.date().isoformat(), "restarts" in run.stopped) == (
        "2030-04-28",
        True,
    )
    flow["nodes"][0] = node("start", "trigger", {"inputs": [{"name": "n", "rules": ["max:1"]}]})
    assert dry_run(flow, {"n": 1}).faults[0].failure.code == "start_refused"


def test_simulate_answers_with_the_checked_config_unless_a_result_is_assumed(app, dry_run):
    @app.step_types["shop.charge"].simulate
    def simulate(ctx, config):
        if ctx.attempt == 1:
            raise Retry("busy", after="1h")
        if config.cents < 0:
            raise Fail("negative")
        return Done("paid" if config.cents < 100 else "declined", {"at": ctx.now()})

    run = dry_run(order(), {"cents": 5})
    assert (run.output, run.steps[2].basis, run.assumed) == (
        {"at": "2030-01-31T13:00:00Z"},
        "simulated",
        [],
    )
    assert dry_run(order(), {"cents": 500}).node == "lost"
    run = dry_run(order(), {"cents": -1})
    assert (run.failure.code, run.faults) == ("negative", [])
    assert dry_run(order(), {"cents": 500}, assume={"charge": "paid"}).node == "done"


async def test_simulate_may_wait_and_the_caller_may_have_a_loop(app, dry_run):
    @app.step_types["shop.ticket"].simulate
    async def simulate(ctx, config, signal):
        return {"by": signal.kind} if signal else Wait(event="closed", timeout="3d")

    flow = chain(node("it", "shop.ticket"))
    assert dry_run(flow).output == {"by": "event"}
    assert dry_run(flow, assume={"it": {"after": "5d"}}).output == {"by": "timeout"}


def test_simulate_has_no_database(app, dry_run):
    @app.step_types["shop.call"].simulate
    async def simulate(ctx):
        await ctx.once("write", lambda db: pytest.fail("The effect ran."))

    assert "no database" in dry_run(chain(node("it", "shop.call"))).faults[0].failure.message


def test_with_no_app_what_a_graph_needs_of_one_is_taken_to_exist(app):
    assert durable.dry_run(order(), assume={"charge": "declined"}).path[-1] == "lost"
    for flow, given in [(chain(node("a", "dealy")), None), (chain(node("a", "shop.cal")), app)]:
        with pytest.raises(InvalidGraph, match="Did you mean"):
            durable.dry_run(flow, app=given)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"assume": {"chrage": "paid"}}, 'no node "chrage". Did you mean "charge"'),
        ({"assume": {"charge": "payd"}}, 'no outcome "payd". Did you mean "paid"'),
        ({"assume": {"charge": {"outcom": "paid"}}}, 'Did you mean "outcome"'),
        ({"assume": {"charge": []}}, "the list is empty"),
        ({"assume": {"charge": 5}}, "give an outcome"),
        ({"assume": {"charge": {"failures": "x"}}}, "a count of attempts"),
        ({"assume": {"charge": {"after": "-1d"}}}, "not be negative"),
        ({"assume": {"charge": {"error": "x", "outcome": "paid"}}}, "has no outcome"),
        ({"assume": {"charge.a": "paid"}}, "no child"),
        ({"assume": {"charge:compensate": "error"}}, 'no "compensate"'),
        ({"assume": {"start": {"after": 5}}}, "only its outcome"),
        ({"assume": ["charge"]}, "maps nodes"),
        ({"asume": {}}, 'Did you mean "assume"'),
        ({"subject_fields": {"totl": 1}}, 'Did you mean "total"'),
        ({"subject_fields": {"total": "x"}}, "subject.total"),
        ({"owner_fields": [1]}, "a dict or a model"),
        ({"at": "soon"}, "not a date"),
        ({"at": "9999-12-30"}, "the years"),
        ({"max_items": 0}, "max_items"),
        ({"timeout": 0}, "timeout"),
    ],
)
def test_bad_arguments_are_refused_by_name(dry_run, given, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        dry_run(order(), **given)
