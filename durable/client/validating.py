"""Validating a graph against an application, with no database."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from durable.errors import InvalidGraph
from durable.graph.reading import read_graph
from durable.graph.validation import validate_graph
from durable.payloads import Json
from durable.steps.app import App


def validate(graph: Mapping[str, Any] | Path, app: App | None = None) -> dict[str, Json]:
    """Check a graph as `publish` does, and return it as plain JSON.

    Raises `InvalidGraph`, with every finding.
    """
    document = read_graph(graph)
    try:
        validate_graph(document, app.shapes() if app else {})
    except InvalidGraph as error:
        source = None if isinstance(graph, Mapping) else str(graph)
        raise InvalidGraph(error.findings, source) from None
    return document
