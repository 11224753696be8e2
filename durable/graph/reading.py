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
from durable.graph.wording import show
from durable.payloads import Json, to_payload

if TYPE_CHECKING:
    from durable.graph.builder import Graph

GraphLike: TypeAlias = "Mapping[str, Any] | Path | Graph"

# Indentation and UTF-16 make a file larger than the document in it.
_FILE_BYTES = 4 * limits.GRAPH_BYTES
_TOKEN = re.compile(r'(?P<text>"(?:[^"\\]|\\.)*+")(?P<colon>\s*+:)?|[{}]|NaN|-?Infinity')
_FROM_THE_BUILDER = "To use a Graph here, save json.dumps(graph.to_json()) in a file."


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
    return _plain(_parse(text.encode(errors="surrogatepass")))


def file_of(source: "GraphLike | str") -> str | None:
    """Return the name of the file that a graph comes from, if it does, for messages."""
    return str(source) if isinstance(source, Path | str) else None


@contextmanager
def naming(source: "GraphLike | str") -> Iterator[None]:
    """Have an `InvalidGraph` name the file that its graph comes from."""
    try:
        yield
    except InvalidGraph as error:
        raise InvalidGraph(error.findings, file_of(source)) from None


def checksum(document: Json) -> str:
    """Return a digest that ignores the order of keys, except among a wait's `events`.

    There the first listener wins when one event matches several.
    """
    nodes = document.get("nodes")
    orders = []
    for node in nodes if isinstance(nodes, list) else ():
        match node:
            case {"type": "wait", "config": {"events": dict(events)}}:
                orders.append(list(events))
    text = json.dumps([document, orders], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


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


class _Unfaithful(Exception):
    """The parser met something that it would accept by changing or losing data."""


def _parse(content: bytes) -> Json:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        _refuse(f"line {line}: the file is not Unicode text. Save it as UTF-8.")
    if not text.strip():
        _refuse('the file is empty. A graph is an object with "nodes" and "edges".')
    try:
        return json.loads(text, object_pairs_hook=_unique, parse_constant=_no_constant)
    except json.JSONDecodeError as error:
        position, cause = _syntax_error(text, error)
    except _Unfaithful:
        position, cause = _unfaithful_part(text)
    except RecursionError:
        _too_large("the graph is nested too deeply")
    except ValueError:
        _refuse("a number has too many digits. Write it as text.")
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    _refuse(f"line {line}, column {column}: {cause}")


def _unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        raise _Unfaithful
    return merged


def _no_constant(name: str) -> NoReturn:
    raise _Unfaithful


def _syntax_error(text: str, error: json.JSONDecodeError) -> tuple[int, str]:
    before, rest = text[: error.pos].rstrip(), text[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return error.pos, 'JSON has no comments. Remove it, or keep notes in a node\'s "ui".'
    # Python 3.13 points at the comma, and earlier releases at the bracket after it.
    if "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("]", "}"))):
        return text.rfind(",", 0, error.pos + 1), "JSON allows no trailing comma. Remove it."
    if rest.startswith(("'", "\N{LEFT DOUBLE QUOTATION MARK}")):
        return error.pos, "JSON needs straight double quotes around text."
    if not rest:
        return error.pos, "the file ends too early. A closing bracket is missing."
    return error.pos, f"this is not valid JSON ({error.msg.removesuffix(' at')})."


def _unfaithful_part(text: str) -> tuple[int, str]:
    """Find the first repeated key or non-finite number, which the parser's hooks cannot place."""
    open_objects: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif not token["text"]:
            return token.start(), f"JSON cannot hold {token[0]}. Use null or text."
        elif token["colon"]:
            key = json.loads(token["text"])
            if key in open_objects[-1]:
                return token.start(), f"the key {show(key)} is a duplicate. Keep one of the two."
            open_objects[-1].add(key)
    raise AssertionError("the parser refused a part of the text that is not there")
