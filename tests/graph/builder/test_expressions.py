from datetime import date, timedelta

import pytest

from durable import Graph, InvalidGraph

g = Graph()
n, s = g.input.n, g.input.s


def comparison(op, *value, field="input.n"):
    return {"field": field, "op": op} | ({"value": value[0]} if value else {})


def written(value):
    return g._values(value=value)["value"]


def test_conditions_are_written_as_the_formats_own():
    one, two, three = (comparison("gt", number) for number in (1, 2, 3))
    for condition, expected in [
        (n == s, comparison("equals", {"ref": "input.s"})),
        (n != 1, comparison("not_equals", 1)),
        (1 < n, one),  # noqa: SIM300
        (n >= 1, comparison("gte", 1)),
        (n < 1, comparison("lt", 1)),
        (n <= 1, comparison("lte", 1)),
        (g.now + "1d" == n, comparison("equals", {"relative": "1d"})),
        (n.is_in({2, 1}), comparison("in", [1, 2])),
        (n.between(1, s), comparison("between", [1, {"ref": "input.s"}])),
        (n.is_before(date(2030, 1, 1)), comparison("before", "2030-01-01")),
        (n.is_after(g.now), comparison("after", {"ref": "now"})),
        (n.contains("a").ignoring_case(), comparison("contains", "a") | {"case": "insensitive"}),
        (~n.is_empty(), {"not": comparison("empty")}),
        ((n > 1) & (n > 2) & (n > 3), {"all": [one, two, three]}),
        ((n > 1) | (n > 2) & (n > 3), {"any": [one, {"all": [two, three]}]}),
    ]:
        assert g._condition(condition) == expected


def test_values_are_written_as_the_formats_own():
    for value, expected in [
        (g.input.items[0]["is_in"].keys, {"ref": "input.items.0.is_in.keys"}),
        (n.or_else(s), {"ref": "input.n", "default": {"ref": "input.s"}}),
        (g.steps.later.output, {"ref": "steps.later.output"}),
        (g.now - "2 business_days", {"relative": "-2 business_days"}),
        (g.now - "-1h", {"relative": "PT1H"}),
        (timedelta(days=365), "PT8760H"),
        (g.format("{0.sku}: {x}", n, x=s), {"format": "{input.n.sku}: {input.s}"}),
        ({"ref": n}, {"ref": {"ref": "input.n"}}),
    ]:
        assert written(value) == expected


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 if n > 1 else 2", "with g.when"),
        ("n > 1 and s > 1", "write &"),
        ("not n", "truth value"),
        ("1 < n < 5", r"\.between"),
        ("n in [1, 2]", r"\.is_in"),
        ("n in {1, 2}", r"\.is_in"),
        ("'a' in s", r"\.contains"),
        ("n > 1 & s > 1", "brackets"),
        ("(n > 1) & s", "is_true"),
        ("g.when(n)", "is_true"),
        ("g.when(n is None)", "is_empty"),
        ("n == None", "is_empty"),
        ("f'Order {n}'", "g.format"),
        ("'Order %s' % n", "g.format"),
        ("'Order ' + n", "g.format"),
        ("n + 1", "Compute in a step"),
        ("s.upper()", "Compute in a step"),
        ("[item for item in n]", "g.map"),
        ("setattr(g.vars, 'n', 1)", "g.set"),
        ("n[-1]", "index from 0"),
        ("n['a.b']", "no dots"),
        ("n.or_else(1) == 1", "plain reference"),
        ("n.or_else(1) > 1", "plain reference"),
        ("written(n > 1)", "not a value"),
        ("written(n.contains)", r'\["contains"\]'),
        ("written([float('nan')])", "nan"),
        ("written(Graph().set())", r"\.output"),
        ("g.format('{input.n}')", "does not fit"),
        ("g.format('{:.2f}', n)", "as it is"),
        ("g.format('{!r}', n)", "as it is"),
        ("g.format('{}', n['a}'])", "brace"),
        ("g.now - 'soon'", "not a duration"),
    ],
)
def test_what_python_would_quietly_get_wrong_is_refused(code, message):
    with pytest.raises(InvalidGraph, match=message):
        eval(code)
