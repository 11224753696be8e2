import json
import re

import jsonschema_rs
import pytest

from durable import App, InvalidGraph, validate
from durable.graph.builtins.catalogue import BUILT_INS
from examples.orders import shop
from tests.support.graphs import chain, node, ref
from tests.support.processes import ROOT
from tests.support.whole_format import SHARED, Charge, app, every_step


def checker(schema):
    jsonschema_rs.meta.validate(schema)
    return jsonschema_rs.validator_for(schema, offline=True)


@pytest.fixture(scope="module")
def editor():
    both = App()
    both.include(app)
    both.step("shop.request_pickup")(shop.request_pickup)
    return checker(both.graph_schema())


def test_it_lists_what_the_app_registered_and_no_secret():
    catalogue = app.catalogue()
    steps = catalogue.pop("step_types")
    assert list(steps) == [*BUILT_INS, "shop.charge", "billing.remind"]
    charge = steps["shop.charge"]
    assert (charge["description"], charge["outcomes"]) == ("Take a payment.", ["paid", "declined"])
    assert charge["config"] == Charge.model_json_schema()
    assert list(charge["output"]["properties"]) == ["entry"]
    assert steps["wait"]["outcomes"] == ["received", "met", "timed_out"]
    assert {key for key in steps if steps[key]["outcomes_vary"]} == {
        *("branch", "wait", "start_workflow")
    }
    expense = catalogue["subject_types"]["expense"]
    assert (expense["writable"], "total" in expense["fields"]["properties"]) == (["state"], True)
    assert list(catalogue["calendars"]) == ["weekdays", "vienna"]
    assert catalogue["endpoints"] == ["erp"]
    assert catalogue["lifecycles"]["payment"]["transitions"] == {
        "pay": {"from": ["new"], "to": "paid"}
    }
    assert not re.search("erp.example|whsec", json.dumps(catalogue))


def test_each_config_schema_stands_alone_and_describes_plain_values():
    forms = {key: checker(step["config"]) for key, step in app.catalogue()["step_types"].items()}
    assert forms["delay"].is_valid({"until_field": "subject.ends_on", "offset": "-P1D"})
    assert not forms["delay"].is_valid({"for": ref("input.span")})
    assert not forms["condition"].is_valid({"when": {"field": "input.n", "op": "more"}})


def test_a_step_type_that_has_no_schema_or_fixed_outcomes_is_still_listed():
    odd = App()

    @odd.step("tëst.odd", outcomes=lambda config: config["ways"])
    def handler(ctx, config: type[int]): ...

    @odd.step("tëst.nested")
    def nested(ctx, config: Charge): ...

    step = odd.catalogue()["step_types"]["tëst.odd"]
    assert (step["outcomes"], step["outcomes_vary"], step["output"]) == ([], True, {})
    assert checker(odd.graph_schema()).is_valid(chain(node("a", "tëst.nested", {"amount": 1})))


def test_the_schema_accepts_the_samples_the_examples_and_the_whole_format(editor):
    for path in [*SHARED.glob("*.json"), ROOT / "examples/orders/order.json"]:
        editor.validate(json.loads(path.read_text()))
    editor.validate(every_step().to_json() | {"$schema": "./graph.schema.json"})


def test_the_schema_accepts_a_reference_wherever_a_value_may_stand(editor):
    x = ref("input.x")
    split = {"kind": "split", "parts": [x, {"amount": x, "method": {"kind": x, "digits": x}}]}
    for type, config in [
        ("shop.charge", x),
        ("shop.charge", {"amount": {"format": "{input.x}"}, "method": split}),
        ("billing.remind", {"ref": "main", "repo": {"literal": {"ref": "no path"}}}),
        ("delay", {"for": {"amount": x, "unit": "days"}}),
        ("delay", {"until": {"relative": x}}),
        ("approval", {"stages": [x, {"approvers": [x, {"kind": "role", "role": x}], "rule": x}]}),
        ("wait", {"events": {"a": x, "b": {"event": x, "since": x}}}),
    ]:
        editor.validate(chain(node("a", type, config)))


@pytest.mark.parametrize(
    ("id", "path", "value"),
    [
        (None, "setings", {}),
        (None, "settings.concurrency.max", 0),
        (None, "edges.0.to", ...),
        ("start", "config.trigger", "cron"),
        ("charge", "type", "shop.chrage"),
        ("charge", "retries", {}),
        ("charge", "retry.max_attempts", "five"),
        ("charge", "config", ...),
        ("charge", "config.amount", ...),
        ("charge", "config.amount", [1]),
        ("charge", "config.amount.ref", "subjcet.total"),
        ("charge", "config.method.digits", "many"),
        ("charge", "compensate.config.field", "state"),
        ("set_seen", "config.seen.defualt", 1),
        ("branch", "config.cases.0.when.op", "within"),
        ("branch", "config.cases.0.when.value", ...),
        ("delay", "config.for", "3 days"),
        ("delay", "config.until", "2030-01-01"),
        ("loop", "config.max", ref("input.n")),
        ("wait", "config.events.no.corelation", 1),
        ("approval", "config.stages.0.rule", "all"),
        ("approval", "config.stages.0.approvers.0.kind", "group"),
        ("approval", "escalations.0.actions.0.recipients", ...),
        ("map", "config.graph.nodes.1.type", "finish"),
        ("parallel", "config.branches.a.graph.nodes.1.config.output.ref", "steps.start"),
        ("last", "config", {"status": "done"}),
    ],
)
def test_the_schema_marks_typical_mistakes_as_publishing_does(editor, id, path, value):
    document = every_step().to_json()
    holder = next((each for each in document["nodes"] if each["id"] == id), document)
    *parents, key = path.split(".")
    for part in parents:
        holder = holder[int(part) if part.isdigit() else part]
    if value is ...:
        del holder[key]
    else:
        holder[key] = value
    assert not editor.is_valid(document)
    with pytest.raises(InvalidGraph):
        validate(document, app, subject_type="expense")
