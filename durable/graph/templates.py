"""Templates: a definition as one document, to be taken to another owner or application."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from durable.errors import InvalidGraph
from durable.graph.fields import Name, Part
from durable.graph.flags import flags_in
from durable.graph.parsing import parse_graph, read_part
from durable.graph.reading import GraphLike, naming, read_file, read_graph
from durable.graph.report import Report
from durable.payloads import Json, storable

_LONGEST_NAME = 500
_LONGEST_DESCRIPTION = 10_000


def _storable(text: str) -> str:
    if "\0" in text or text != storable(text):
        raise ValueError("this holds a NUL or a lone surrogate. Remove it.")
    return text


_Title = Annotated[str, Field(max_length=_LONGEST_NAME), AfterValidator(_storable)]
_Description = Annotated[str, Field(max_length=_LONGEST_DESCRIPTION), AfterValidator(_storable)]


class Heading(Part):
    """What a definition is, apart from its graph."""

    key: Name
    name: _Title | None = None
    subject_type: Name | None = None
    description: _Description | None = None


class _Envelope(Part):
    tag: Literal["durable.template/v1", "roundly.workflows.template/v1"] | None = Field(
        None, alias="schema"
    )
    editor_schema: str | None = Field(None, alias="$schema")
    definition: Heading
    graph: dict[str, Json]
    review: list[Json] | None = None


@dataclass(frozen=True, slots=True)
class Template:
    """A document that has been read. A bare graph is one with no `heading`."""

    heading: Heading | None
    graph: dict[str, Json]
    unreviewed: bool = False
    """Whether its `review` still lists anything."""


def write_template(heading: Heading, graph: dict[str, Json]) -> dict[str, Json]:
    """Return the document. Its `review` lists what whoever takes it should look at."""
    return {
        "schema": "durable.template/v1",
        "definition": heading.model_dump(),
        "graph": graph,
        "review": [asdict(flag) for flag in flags_in(graph)],
    }


def read_template(source: GraphLike) -> Template:
    """Read a template or a bare graph, and check its structure. Raises `InvalidGraph`."""
    template = unwrap(source)
    with naming(source):
        parse_graph(template.graph)
    return template


def unwrap(source: GraphLike) -> Template:
    """Read a template or a bare graph, and leave every check of the graph to the caller."""
    with naming(source):
        document = read_file(source) if isinstance(source, Path | str) else source
        if isinstance(document, Mapping) and "nodes" not in document and _is_wrapped(document):
            report = Report()
            envelope = read_part(_Envelope, dict(document), report, None, ())
            if envelope is None or report.findings:
                raise InvalidGraph(report.findings)
            return Template(envelope.definition, read_graph(envelope.graph), bool(envelope.review))
        return Template(None, read_graph(document))


def read_structure(source: GraphLike) -> dict[str, Json]:
    """Read a graph, and check only its structure. Raises `InvalidGraph`."""
    with naming(source):
        graph = read_graph(source)
        parse_graph(graph)
    return graph


def _is_wrapped(document: Mapping[str, Any]) -> bool:
    return "graph" in document or "definition" in document
