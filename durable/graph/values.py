"""Config values: literals, and the `ref`, `format`, `relative` and `literal` forms at any depth."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

from durable import limits
from durable.errors import InvalidInput
from durable.graph.durations import parse_duration
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.meter import FEW, Meter
from durable.graph.paths import MISSING, DataPath, Reader, parse_path
from durable.graph.scope import Scope
from durable.graph.wording import show
from durable.payloads import Json, encode

Form: TypeAlias = Literal["ref", "format", "relative", "literal"]

_BRACES = re.compile(r"(\{\{|\}\}|\{[^{}]*\}|[{}])")


def compile_value(raw: Json) -> Callable[[Scope], Json]:
    """Return a function that resolves `raw`, or raise `InvalidInput` if it is malformed.

    Its results may share structure with the scope and the graph: copy them before changing them.
    """
    leaves: list[Reader] = []
    resolve = _function(raw, leaves)
    # A few references cannot multiply a payload by much, and are left to the caller's size check.
    return _measured(resolve, leaves) if len(leaves) > FEW else resolve


def form_of(raw: Json) -> Form | None:
    """Return which form `raw` is written in, or None if it is plain data at its top level."""
    if not isinstance(raw, dict):
        return None
    if isinstance(raw.get("ref"), str) and raw.keys() <= {"ref", "default"}:
        return "ref"
    if len(raw) != 1:
        return None
    if isinstance(raw.get("format"), str):
        return "format"
    return "relative" if "relative" in raw else "literal" if "literal" in raw else None


def paths_in(raw: Json) -> Iterator[DataPath]:
    """Yield every path that a well-formed value may read."""
    match form_of(raw):
        case "ref":
            yield parse_path(raw["ref"])
            yield from paths_in(raw.get("default"))
        case "format":
            yield from (part for part in parse_format(raw["format"]) if not isinstance(part, str))
        case "relative" | None if isinstance(raw, dict | list):
            for item in raw.values() if isinstance(raw, dict) else raw:
                yield from paths_in(item)


def parse_format(template: str) -> list[str | DataPath]:
    """Split a `format` into its text and its paths, or raise `InvalidInput`."""
    parts: list[str | DataPath] = []
    for piece in filter(None, _BRACES.split(template)):
        if piece in ("{", "}"):
            raise InvalidInput(
                f'the format {show(template)} has an unmatched "{piece}". '
                f'Write "{piece * 2}" for the brace itself.'
            )
        if piece in ("{{", "}}"):
            parts.append(piece[0])
        else:
            parts.append(parse_path(piece[1:-1].strip()) if piece[0] == "{" else piece)
    return parts


def _function(raw: Json, leaves: list[Reader]) -> Reader:
    resolve, constant = _compile(raw, leaves)
    return resolve or (lambda scope: constant)


def _compile(raw: Json, leaves: list[Reader]) -> tuple[Reader | None, Json]:
    """Return a function or, where nothing needs the scope, None and the constant.

    Adds to `leaves` a reader for each piece of the scope that the result can take in.
    """
    match form_of(raw):
        case "literal":
            return None, raw["literal"]
        case "ref":
            return _reference(raw, leaves), None
        case "format":
            leaves.append(_format(parse_format(raw["format"])))
            return leaves[-1], None
        case "relative":
            return _relative(raw["relative"], leaves), None
        case None:
            return _container(raw, leaves) if isinstance(raw, dict | list) else (None, raw)


def _container(raw: Json, leaves: list[Reader]) -> tuple[Reader | None, Json]:
    template = raw.copy()
    holes: list[tuple[str | int, Reader]] = []
    for key, item in raw.items() if isinstance(raw, dict) else enumerate(raw):
        resolve, template[key] = _compile(item, leaves)
        if resolve is not None:
            holes.append((key, resolve))
    if not holes:
        return None, raw if template == raw else template

    def fill(scope: Scope) -> Json:
        filled = template.copy()
        for key, resolve in holes:
            filled[key] = resolve(scope)
        return filled

    return fill, None


def _reference(raw: dict[str, Json], leaves: list[Reader]) -> Reader:
    path = parse_path(raw["ref"])
    read = path.read
    fallbacks: list[Reader] = []
    default = _function(raw["default"], fallbacks) if "default" in raw else None
    leaves.append(lambda scope: None if (value := read(scope)) is MISSING else value)
    leaves.extend(_if_missing(read, leaf) for leaf in fallbacks)

    def resolve(scope: Scope) -> Json:
        value = read(scope)
        if value is not MISSING:
            return value
        if default is None:
            raise path.missing(scope, 'If it is optional, give the reference a "default".')
        return default(scope)

    return resolve


def _if_missing(read: Reader, leaf: Reader) -> Reader:
    return lambda scope: leaf(scope) if read(scope) is MISSING else None


def _format(parts: list[str | DataPath]) -> Reader:
    def resolve(scope: Scope) -> str:
        pieces = []
        size = 0
        for part in parts:
            if isinstance(part, str):
                piece = part
            elif (value := part.read(scope)) is MISSING:
                raise part.missing(scope, "A format needs every path that it names.")
            else:
                piece = value if isinstance(value, str) else encode(value)
            size += len(piece) if piece.isascii() else len(piece.encode())
            if size > limits.PAYLOAD_BYTES:
                raise _too_large("formatted text", size)
            pieces.append(piece)
        return "".join(pieces)

    return resolve


def _relative(raw: Json, leaves: list[Reader]) -> Reader:
    duration, constant = _compile(raw, leaves)
    if duration is None:
        name = f"relative:{parse_duration(constant).text}"
        return lambda scope: scope.fact(name)

    def resolve(scope: Scope) -> Json:
        try:
            text = parse_duration(duration(scope)).text
        except InvalidInput as error:
            raise EvaluationError(FailureCode.TYPE_MISMATCH, f'In "relative", {error}') from None
        return scope.fact(f"relative:{text}")

    return resolve


def _measured(resolve: Reader, leaves: list[Reader]) -> Reader:
    def resolve_if_small(scope: Scope) -> Json:
        meter = Meter(limits.PAYLOAD_BYTES)
        for leaf in leaves:
            meter.count(leaf(scope))
            if meter.exceeded:
                raise _too_large("resolved value", meter.spent)
        return resolve(scope)

    return resolve_if_small


def _too_large(what: str, size: int) -> EvaluationError:
    return EvaluationError(
        FailureCode.PAYLOAD_TOO_LARGE,
        f"The {what} is at least {size:,} bytes; the limit for one payload is "
        f"{limits.PAYLOAD_BYTES:,}. Keep large data elsewhere and pass its key.",
    )
