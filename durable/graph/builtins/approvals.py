"""The config of `approval`."""

from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from durable.graph import unsupported
from durable.graph.fields import Name, NullIfAbsent, Part, Span, exactly_one, key_rule
from durable.graph.parties import Party
from durable.graph.wording import listed
from durable.payloads import Json

_COUNTED = ("quorum", "weighted")


class _Vote(Part):
    rule: Literal["any", "unanimous", "quorum", "weighted"] = "any"
    quorum: Annotated[Decimal, Field(gt=0, max_digits=24)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _quorum_goes_with_its_rule(cls, raw: Json) -> Json:
        if isinstance(raw, dict):
            rule = raw.get("rule", "any")
            if rule in _COUNTED and "quorum" not in raw:
                raise key_rule(f'the rule "{rule}" needs a "quorum".')
            # Ignoring it would let one person approve what was meant for several.
            if rule in ("any", "unanimous") and raw.get("quorum") is not None:
                raise key_rule(f'a "quorum" needs the rule "quorum" or "weighted", not "{rule}".')
        return raw

    @model_validator(mode="after")
    def _quorum_is_usable(self) -> Self:
        if self.quorum is None and self.rule in _COUNTED:
            raise ValueError(f'the rule "{self.rule}" needs a "quorum", but it is null.')
        if self.quorum and self.rule == "quorum" and self.quorum != int(self.quorum):
            raise ValueError(f"a quorum of people is a whole number, not {self.quorum}.")
        return self


class StageConfig(_Vote):
    """One round of an approval: who decides, and by which rule."""

    name: Name | None = None
    approvers: list[Party]


class ApprovalConfig(_Vote):
    """A request that `approvers` decide, or that passes through `stages` in order."""

    approvers: NullIfAbsent[list[Party]] = None
    stages: NullIfAbsent[Annotated[list[StageConfig], Field(min_length=1)]] = None
    exclude: list[Party] = Field(default_factory=list)
    expires_in: NullIfAbsent[Span] = None
    continue_on_rejection: StrictBool = False
    title: str | None = None
    data: Json = None

    def all_stages(self) -> list[StageConfig]:
        """Return the stages in order. The single form is one stage with no name."""
        return self.stages or [
            StageConfig.model_construct(
                approvers=self.approvers or [], rule=self.rule, quorum=self.quorum
            )
        ]

    @model_validator(mode="before")
    @classmethod
    def _one_form(cls, raw: Json) -> Json:
        if not isinstance(raw, dict):
            return raw
        if "preset" in raw:
            instead = unsupported.CONFIG_KEYS["approval"]["preset"]
            raise key_rule(unsupported.refusal('an approval\'s "preset"', instead))
        exactly_one(raw, "an approval", "approvers", "stages")
        if "stages" in raw and (stray := [key for key in _Vote.model_fields if key in raw]):
            raise key_rule(f'put {listed(stray)} inside each entry of "stages".')
        return raw


class ReassignConfig(Part):
    """An escalation's action that hands a step `to` other parties."""

    to: list[Party]
