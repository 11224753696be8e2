"""The checks that a graph must pass to be published.

A finding is made only where the mistake is certain: a false one blocks a graph that works,
while a missed one still fails its step with a clear message.
"""

from collections.abc import Mapping

from durable.graph.model import GraphSpec
from durable.graph.parsing import salvage
from durable.graph.report import Report
from durable.graph.shapes import HostShape, StepShape
from durable.graph.validation.compensations import check_compensation
from durable.graph.validation.configs import check_config
from durable.graph.validation.escalations import check_escalations
from durable.graph.validation.fans import check_fan
from durable.graph.validation.node_types import check_node_types
from durable.graph.validation.outcomes import check_outcomes
from durable.graph.validation.references import References
from durable.graph.validation.registrations import check_settings, check_subject_type
from durable.graph.validation.survey import Survey
from durable.graph.validation.topology import check_topology
from durable.graph.validation.writes import check_write
from durable.payloads import Json

__all__ = ["validate_graph"]

_NOTHING = HostShape()


def validate_graph(
    document: Json,
    shapes: Mapping[str, StepShape],
    *,
    host: HostShape = _NOTHING,
    subject_type: str | None = None,
) -> GraphSpec:
    """Return the graph in a document from `read_graph`, or raise `InvalidGraph` with all findings.

    `shapes` holds the application's own step types by key, and `host` its other registrations.
    `subject_type` is that of the definition.
    """
    report = Report()
    survey = Survey(salvage(document, report), shapes, report, host, subject_type)
    check_subject_type(survey)
    if concurrency := survey.graph.settings.concurrency:
        References(survey, None, ("settings", "concurrency", "key")).value(concurrency.key, (), {})
    _check_graph(survey)
    report.raise_findings()
    return survey.graph.spec()


def _check_graph(survey: Survey) -> None:
    """Make the checks that an inline graph must pass too."""
    check_settings(survey)
    check_node_types(survey)
    check_topology(survey)
    for node in survey.graph.nodes.values():
        references = References(survey, node)
        sketch = check_config(references, node.type, node.config)
        if node.type == "set_field":
            check_write(references, sketch)
        check_escalations(survey, node)
        check_outcomes(survey, node, sketch)
        check_compensation(survey, node, sketch)
        check_fan(survey, node, _check_graph)
