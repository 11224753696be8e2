"""Each outcome of a node has exactly one edge."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter

from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.model import Node
from durable.graph.validation.configs import Sketch
from durable.graph.validation.survey import Survey
from durable.graph.wording import listed, show
from durable.payloads import Json, copy, encode


def check_outcomes(survey: Survey, node: Node, sketch: Sketch) -> None:
    """Report the outcomes of `node` with no edge or several, and its edges with no outcome."""
    if node.type == "end" or node.id in survey.graph.unsure:
        return
    report, edges = survey.report, survey.outgoing[node.id]
    declared = declared_outcomes(survey, node, sketch)
    outcomes = dict.fromkeys(declared or ())
    taken = Counter(edge.followed_on for edge in edges)
    for outcome, count in taken.items():
        if count > 1 and (outcome != "next" or outcome in outcomes):
            message = (
                f"{count} edges have the outcome {show(outcome)}. "
                "An instance runs one step at a time, so keep one."
            )
            report.add("duplicate_outcome", node.id, [], message)
    if declared is None:
        return
    missing = {outcome: None for outcome in outcomes if outcome not in taken}
    optional = BUILT_INS[node.type].optional(node.config) if node.type in BUILT_INS else ()
    for edge in edges:
        if edge.followed_on in outcomes or edge.outcome == "error":
            continue
        if edge.outcome is None:
            message = f'the edge to {show(edge.target)} needs an "outcome": {listed(outcomes)}.'
            report.add("outcome_label_required", node.id, [], message)
            missing.clear()
            continue
        hint = f" Its outcomes are {listed(outcomes)}."
        if node.type == "wait" and edge.outcome == "timed_out":
            hint = ' Give the wait a "timeout" or an "until" inside its config.'
        elif node.type == "start_workflow" and edge.outcome in ("completed", "failed", "cancelled"):
            hint = ' Give the step "wait": true.'
        elif nearest := report.nearest(edge.outcome, missing):
            hint = f' Did you mean "{nearest}"?'
            del missing[nearest]
        message = f"the edge to {show(edge.target)} has the unknown outcome {show(edge.outcome)}."
        report.add("unknown_outcome", node.id, [], message + hint)
    for outcome in missing:
        if outcome in optional:
            continue
        message = f"the outcome {show(outcome)} has no edge. Add one, to an end if nothing follows."
        report.add("missing_outcome", node.id, [], message)


def declared_outcomes(survey: Survey, node: Node, sketch: Sketch) -> Sequence[str] | None:
    """Return a node's outcomes, or None if they cannot be told."""
    if node.type in BUILT_INS:
        return BUILT_INS[node.type].outcomes(node.config)
    if (shape := survey.shapes.get(node.type)) is None:
        return None
    if not callable(shape.outcomes):
        return shape.outcomes
    try:
        return list(shape.outcomes(_literal_config(shape.config, sketch)))
    except Exception:  # The function is the user's, and it may need what only a run can tell.
        return None


def _literal_config(adapter: TypeAdapter[Any] | None, sketch: Sketch) -> Any:
    """Return the config as a handler gets it, but raising wherever a reference is read.

    Leaving such a key out would let its default decide, and give outcomes that are wrong.
    """
    if not sketch.holes:
        return adapter.validate_json(encode(sketch.value)) if adapter else copy(sketch.value)
    unknown = {at[0] for at in sketch.holes}
    model = adapter.core_schema.get("cls") if adapter else None
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return _PartlyKnown(copy(sketch.value), unknown)
    config = model.model_construct()
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        key = alias if isinstance(alias, str) and alias in sketch.value else name
        if key in sketch.value and key not in unknown:
            model.__pydantic_validator__.validate_assignment(config, name, copy(sketch.value[key]))
        elif key in unknown or not isinstance(alias, str | None):
            vars(config).pop(name, None)
    return config


@dataclass(frozen=True, slots=True)
class _PartlyKnown(Mapping[str, Json]):
    config: dict[str, Json]
    unknown: set[str | int]

    def __getitem__(self, key: str) -> Json:
        if key in self.unknown:
            # Not a KeyError, which `get` would answer with a default.
            raise LookupError(key)
        return self.config[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.config)

    def __len__(self) -> int:
        return len(self.config)
