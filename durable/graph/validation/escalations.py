"""Escalations sit on steps that wait, and their actions can run."""

from durable.graph.builtins.catalogue import ACTIONS, BUILT_INS
from durable.graph.fields import Part, Span
from durable.graph.model import Node
from durable.graph.validation.configs import Sketch, check_against, check_built_in
from durable.graph.validation.references import References
from durable.graph.validation.survey import Survey
from durable.graph.wording import show


class _Level(Part):
    after: Span


def check_escalations(survey: Survey, node: Node) -> None:
    """Report what is wrong with a node's escalations."""
    if not node.escalations:
        return
    waits, reassigns = _abilities(survey, node)
    if not waits:
        message = (
            f"this {show(node.type)} never waits, so its escalations would never fire. "
            "Remove them, or move them to a step that waits."
        )
        survey.report.add("invalid_config", node.id, ["escalations"], message)
        return
    for level, escalation in enumerate(node.escalations):
        references, sketch = References(survey, node, ("escalations", level)), Sketch()
        sketch.value = references.value({"after": escalation.after}, (), sketch.holes)
        check_against(_Level, references, sketch, {})
        for index, action in enumerate(escalation.actions):
            references = References(survey, node, ("escalations", level, "actions", index))
            check_built_in(references, ACTIONS[action.type], action.type, action.config)
            if action.type == "reassign" and not reassigns:
                message = (
                    f"a {show(node.type)} cannot be reassigned. "
                    "An approval can, and so can a step type with a reassign hook."
                )
                references.add("invalid_config", ["type"], message)
            elif action.type == "start_workflow" and action.config.get("wait") is True:
                message = 'an escalation cannot wait for the workflow it starts. Remove "wait".'
                references.add("invalid_config", ["wait"], message)


def _abilities(survey: Survey, node: Node) -> tuple[bool, bool]:
    """Return whether a node waits and can be reassigned. An unknown type gets the benefit."""
    if built_in := BUILT_INS.get(node.type):
        return built_in.waits(node.config), built_in.reassigns
    shape = survey.shapes.get(node.type)
    return (True, True) if shape is None else (shape.waits, shape.reassigns)
