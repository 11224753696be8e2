"""Getting a graph's JSON document from a file or a mapping."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from durable import limits
from durable.errors import Finding, InvalidGraph, InvalidInput, LimitExceeded
from durable.graph.builtins.fans import children_of
from durable.graph.diff import ordered_keys
from durable.graph.wording import show
from durable.json_text import load_json
from durable.payloads import Json, to_payload

if TYPE_CHECKING:
    from durable.graph.builder import Graph

GraphLike: TypeAlias = "Mapping[str, Any] | Path | Graph"

# Indentation and UTF-16 make a file larger than the document in it.
_FILE_BYTES = 4 * limits.GRAPH_BYTES
_FROM_THE_BUILDER = "Give a call the Graph itself, and a command its MODULE:NAME."


class Imported(dict[str, Json]):
    """The document of the `Graph` at MODULE:NAME. As a path does, it has a name and a `stem`."""

    def __init__(self, name: str, document: Mapping[str, Json]) -> None:
        super().__init__(document)
        self.name, self.stem = name, name.partition(":")[2]

    def __str__(self) -> str:
        return self.name


def read_graph(source: "GraphLike | str") -> dict[str, Json]:
    """Return a graph as a fresh, plain JSON document within the limits. A `str` is a file's path.

    Raises `InvalidGraph`, which names the file and, for bad JSON, the line.
    """
    if not isinstance(source, Path | str):
        return _plain(source if isinstance(source, Mapping) else _built(source))
    with naming(source):
        return _plain(read_file(source))


def read_file(path: Path | str) -> Mapping[str, Json]:
    """Return the object in a JSON file, as yet unchecked against the limits for a graph."""
    return _an_object(_parse(_load(path)))


def read_text(text: str) -> dict[str, Json]:
    """Read a graph from JSON text, as `read_graph` does from a file."""
    return _plain(_parse(text))


def file_of(source: "GraphLike | str") -> str | None:
    """Return the name of the file that a graph comes from, if it does, for messages."""
    return str(source) if isinstance(source, Path | str | Imported) else None


@contextmanager
def naming(source: "GraphLike | str") -> Iterator[None]:
    """Have an `InvalidGraph` name the file that its graph comes from."""
    try:
        yield
    except InvalidGraph as error:
        raise InvalidGraph(error.findings, file_of(source)) from None


def checksum(document: Json) -> str:
    """Return a digest that ignores the order of keys, except where that has a meaning."""
    orders = list(_orders(document))
    text = json.dumps([document, orders], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _orders(graph: Json) -> Iterator[list[str]]:
    nodes = graph.get("nodes") if isinstance(graph, dict) else None
    for node in nodes if isinstance(nodes, list) else ():
        if isinstance(node, dict):
            yield from ordered_keys(node).values()
            for child in children_of(node.get("type"), node.get("config")).values():
                yield from _orders(child.get("graph"))


def _refuse(message: str, code: str = "invalid_structure") -> NoReturn:
    raise InvalidGraph([Finding(code, None, "", message)]) from None


def _too_large(found: str) -> NoReturn:
    _refuse(
        f"{found}; the limits for a graph are {limits.GRAPH_NODES:,} nodes, "
        f"{limits.GRAPH_BYTES:,} bytes and {limits.PAYLOAD_DEPTH} levels of nesting.",
        "graph_too_large",
    )


def _built(source: object) -> object:
    from durable.graph.builder import Graph

    return source.to_json() if isinstance(source, Graph) else source


def _an_object(document: object) -> Mapping[str, Json]:
    if not isinstance(document, Mapping):
        _refuse(f'a graph is an object with "nodes" and "edges", not {show(document)}.')
    return document


def _plain(document: object) -> dict[str, Json]:
    nodes = _an_object(document).get("nodes")
    if isinstance(nodes, list | tuple) and len(nodes) > limits.GRAPH_NODES:
        _too_large(f"the graph has {len(nodes):,} nodes")
    try:
        plain: dict[str, Json] = to_payload(document, "graph")
    except LimitExceeded as error:
        _too_large(f"the {str(error).partition(';')[0].removesuffix('.')}")
    except InvalidInput as error:
        _refuse(str(error))
    return plain


def _load(source: Path | str) -> bytes:
    if isinstance(source, str) and source.lstrip().startswith("{") and '"' in source:
        _refuse("this is JSON text, not a file's path. Pass json.loads(text) instead.")
    if Path(source).suffix == ".py":
        _refuse(f"this names Python code, and a JSON file is needed. {_FROM_THE_BUILDER}")
    try:
        with Path(source).open("rb") as file:
            content = file.read(_FILE_BYTES + 1)
    except FileNotFoundError:
        names_object = re.fullmatch(r"[\w.]+:\w+", str(source))
        remedy = _FROM_THE_BUILDER if names_object else "Check the path."
        _refuse(f"there is no such file. {remedy}")
    except IsADirectoryError:
        _refuse("this is a folder. Name a graph's JSON file in it.")
    except (OSError, ValueError) as error:
        _refuse(f"the file cannot be read: {getattr(error, 'strerror', error)}.")
    if len(content) > _FILE_BYTES:
        _too_large(f"the file is over {_FILE_BYTES:,} bytes")
    return content


def _parse(content: str | bytes) -> Json:
    try:
        return load_json(content)
    except LimitExceeded:
        _too_large("the graph is nested too deeply")
    except InvalidInput as error:
        _refuse(str(error))
