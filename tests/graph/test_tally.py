from decimal import Decimal
from itertools import product

import pytest

from durable.graph.tally import ApprovalStage, Approver, tally

ANSWERS = {"y": True, "n": False, "?": None}


def count(rule, quorum, answers, weights=(1, 1, 1)):
    approvers = [
        Approver(f"u{n}", Decimal(weight), ANSWERS[answer])
        for n, (answer, weight) in enumerate(zip(answers, weights, strict=False))
    ]
    return tally(ApprovalStage(None, rule, quorum and Decimal(quorum), approvers))


def test_each_rule_is_as_the_manual_says_for_every_way_that_three_can_answer():
    for answers in product(ANSWERS, repeat=3):
        yes, no = answers.count("y"), answers.count("n")
        for rule, quorum, approved, rejected in [
            ("any", None, yes > 0, no == 3),
            ("unanimous", None, yes == 3, no > 0),
            ("quorum", 2, yes >= 2, no >= 2),
        ]:
            expected = True if approved else False if rejected else None
            assert count(rule, quorum, answers, weights=(5, 1, 1)) is expected, (rule, answers)


@pytest.mark.parametrize(
    ("answers", "expected"), [("y??", None), ("yy?", True), ("?yy", None), ("n??", False)]
)
def test_weights_are_summed_exactly(answers, expected):
    assert count("weighted", "0.8", answers, ["0.7", "0.1", "0.1"]) is expected


@pytest.mark.parametrize("rule", ["any", "unanimous"])
def test_no_one_never_approves(rule):
    assert count(rule, None, "") is False
