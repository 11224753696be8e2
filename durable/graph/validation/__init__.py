"""The checks that a graph must pass to be published.

A finding is made only where the mistake is certain: a false one blocks a graph that works,
while a missed one still fails its step with a clear message.
"""

from collections.abc import Mapping

from durable.graph.model import GraphSpec, salvage
from durable.graph.report import Report
from durable.graph.shapes import StepShape
from durable.graph.validation.configs import check_config
from durable.graph.validation.node_types import check_node_types
from durable.graph.validation.outcomes import check_outcomes
from durable.graph.validation.survey import Survey
from durable.graph.validation.topology import check_topology
from durable.payloads import Json

__all__ = ["validate_graph"]


def validate_graph(document: Json, shapes: Mapping[str, StepShape]) -> GraphSpec:
    """Return the graph in a document from `read_graph`, or raise `InvalidGraph` with all findings.

    `shapes` holds the application's own step types by key.
    """
    report = Report()
    survey = Survey(salvage(document, report), shapes, report)
    check_node_types(survey)
    check_topology(survey)
    for node in survey.graph.nodes.values():
        check_outcomes(survey, node, check_config(survey, node))
    report.raise_findings()
    return survey.graph.spec()
