"""A compensation undoes a step with effects, by a step that can run, on outcomes that exist."""

from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.model import Node
from durable.graph.validation.configs import Sketch, check_config
from durable.graph.validation.node_types import check_step_type
from durable.graph.validation.outcomes import declared_outcomes
from durable.graph.validation.references import References
from durable.graph.validation.survey import Survey
from durable.graph.validation.writes import check_write
from durable.graph.wording import listed, show

_UNDOERS = ("set_field", "notify", "transition", "webhook", "start_workflow")


def check_compensation(survey: Survey, node: Node, sketch: Sketch) -> None:
    """Report what is wrong with a node's `compensate`. `sketch` is of the node's own config."""
    if (compensation := node.compensate) is None:
        return
    if node.type in BUILT_INS and BUILT_INS[node.type].pure:
        message = f'a {show(node.type)} has no effect to undo. Remove "compensate".'
        survey.report.add("invalid_config", node.id, ["compensate"], message)
        return
    _check_on(survey, node, sketch, compensation.on)
    kind = compensation.type
    if kind in BUILT_INS and kind not in _UNDOERS:
        message = (
            f"a {show(kind)} cannot undo a step. "
            f"Use a step type of your own, or one of {listed(_UNDOERS)}."
        )
        survey.report.add("invalid_config", node.id, ["compensate", "type"], message)
        return
    check_step_type(survey, kind, node.id, ("compensate", "type"))
    references = References(survey, node, ("compensate", "config"), undoing=True)
    undo = check_config(references, kind, compensation.config)
    if kind == "set_field":
        check_write(references, undo)


def _check_on(survey: Survey, node: Node, sketch: Sketch, on: tuple[str, ...] | None) -> None:
    declared = declared_outcomes(survey, node, sketch)
    if on is None:
        # Where only a run can tell the outcomes, the edges show those that are expected.
        wired = [edge.followed_on for edge in survey.outgoing[node.id]]
        outcomes = [name for name in dict.fromkeys(declared or wired) if name != "error"]
        if len(outcomes) > 1:
            message = f"the step has several outcomes. List those to undo: {listed(outcomes)}."
            survey.report.add("invalid_config", node.id, ["compensate", "on"], message)
    elif declared is not None:
        known = [*declared, "error"]
        for index, name in enumerate(on):
            if name not in known:
                hint = survey.report.suggest(name, known) or f" Use one of {listed(known)}."
                message = f"the step has no outcome {show(name)}.{hint}"
                survey.report.add("unknown_outcome", node.id, ["compensate", "on", index], message)
