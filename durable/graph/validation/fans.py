"""Each child of a `map` or a `parallel` is a definition that exists, or a graph that can run."""

from collections.abc import Callable
from dataclasses import replace

from durable.errors import InvalidGraph
from durable.graph.builtins.fans import children_of
from durable.graph.builtins.sites import Config
from durable.graph.model import Node
from durable.graph.parsing import salvage
from durable.graph.report import Report
from durable.graph.schemas import Known, record
from durable.graph.validation.references import References
from durable.graph.validation.registrations import check_definition
from durable.graph.validation.survey import Survey
from durable.graph.values import form_of
from durable.graph.wording import show
from durable.payloads import Json


def check_fan(survey: Survey, node: Node, check_graph: Callable[[Survey], None]) -> None:
    """Report what is wrong with a node's children. `check_graph` checks each inline graph."""
    for name, child in children_of(node.type, node.config).items():
        at = () if node.type == "map" else ("branches", name)
        references = References(survey, node, ("config", *at))
        if ("graph" in child) == ("definition" in child):
            message = 'give either a "graph" to run or the key of a "definition", and not both.'
            references.add("invalid_config", (), message)
        elif "definition" in child:
            check_definition(references, child["definition"])
        else:
            inside = replace(references, base=(*references.base, "graph"))
            _check_inline(inside, child["graph"], _given_input(node.type, child), check_graph)


def _given_input(kind: str, child: Config) -> Known:
    """Return what is certain about a child's input, which holds nothing of its parent's."""
    given = child.get("input", {}) if kind == "map" else child.get("input")
    if not isinstance(given, dict) or form_of(given):
        return Known()
    added = {"item": True, "index": {"type": "integer"}} if kind == "map" else {}
    return record(**dict.fromkeys(given, True) | added)


def _check_inline(
    references: References, document: Json, given: Known, check_graph: Callable[[Survey], None]
) -> None:
    outer = references.survey
    report = Report(allowance=outer.report.allowance)
    try:
        graph = salvage(document, report)
        survey = Survey(graph, outer.shapes, report, outer.host, outer.subject_type, given)
        _check_what_the_parent_decides(survey)
        check_graph(survey)
    except InvalidGraph:
        pass  # It cannot be checked further, and the report says why.
    outer.report.allowance = report.allowance
    places = _places(document) if report.findings else {}
    for finding in report.findings:
        at = finding.path.split(".") if finding.path else []
        if finding.node is None:
            references.add(finding.code, at, finding.message)
        else:
            message = f"in node {show(finding.node)}: {finding.message}"
            references.add(finding.code, ["nodes", *places.get(finding.node, ()), *at], message)


def _places(document: Json) -> dict[str, tuple[int]]:
    match document:
        case {"nodes": list(nodes)}:
            return {
                str(raw.get("id")): (index,)
                for index, raw in enumerate(nodes)
                if isinstance(raw, dict)
            }
    return {}


def _check_what_the_parent_decides(survey: Survey) -> None:
    report = survey.report
    for key in ("actor", "concurrency"):
        if key in survey.graph.settings.model_fields_set:
            message = f'an inline graph has no "{key}" of its own. Set it on the outermost graph.'
            report.add("invalid_structure", None, ["settings", key], message)
    for node in survey.graph.nodes.values():
        if node.type == "end" and "restart" in node.config:
            message = 'an inline graph cannot restart, since its parent awaits it. Use a "loop".'
            report.add("invalid_config", node.id, ["config", "restart"], message)
    for node in survey.triggers:
        if node.config.get("trigger", "manual") != "manual":
            message = 'its parent starts an inline graph, so the trigger is "manual".'
            report.add("invalid_config", node.id, ["config", "trigger"], message)
        elif node.config.get("condition") is not None:
            message = 'an inline graph always starts. Follow its trigger with a "condition" step.'
            report.add("invalid_config", node.id, ["config", "condition"], message)
