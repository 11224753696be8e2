"""Validating a graph against an application, with no database."""

from collections.abc import Mapping

from durable.errors import InvalidGraph
from durable.graph.reading import GraphLike, file_of, read_graph
from durable.graph.validation import validate_graph
from durable.payloads import Json
from durable.steps.app import App


def validate(
    graph: GraphLike,
    app: App | None = None,
    *,
    subject_type: str | None = None,
    definitions: Mapping[str, str | None] | None = None,
) -> dict[str, Json]:
    """Check a graph as `publish` does, and return it as plain JSON.

    `definitions` maps the keys that it may start to their subject types; without it, any may be.
    Raises `InvalidGraph`, with every finding.
    """
    document = read_graph(graph)
    try:
        app = app or App()
        host = app.registry.shape(definitions)
        validate_graph(document, app.shapes(), host=host, subject_type=subject_type)
    except InvalidGraph as error:
        source = file_of(graph)
        raise InvalidGraph(error.findings, source) from None
    return document
