"""Counting the decisions of one stage of an approval."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction


@dataclass(frozen=True, slots=True)
class Approver:
    """A user who may decide in a stage. `approved` is None until they have."""

    user: str
    weight: Decimal = Decimal(1)
    approved: bool | None = None


@dataclass(frozen=True, slots=True)
class ApprovalStage:
    """One round of a request: its rule, and who decides."""

    name: str | None
    rule: str
    quorum: Decimal | None
    approvers: list[Approver]


def tally(stage: ApprovalStage) -> bool | None:
    """Return True if a stage is approved, False if it no longer can be, and otherwise None."""
    everyone = len(stage.approvers) if stage.rule == "unanimous" else 0
    needed = Fraction(stage.quorum or everyone or 1)
    approving = undecided = Fraction()  # A sum of decimals would be rounded to 28 digits.
    for approver in stage.approvers:
        say = Fraction(approver.weight) if stage.rule == "weighted" else 1
        if approver.approved:
            approving += say
        elif approver.approved is None:
            undecided += say
    if approving >= needed:
        return True
    return None if approving + undecided >= needed else False
