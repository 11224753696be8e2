"""Reading JSON that a user wrote: in a graph's file, on a command line or in a request."""

import json
import re

from durable import limits
from durable.errors import InvalidInput, LimitExceeded
from durable.graph.wording import show
from durable.payloads import Json

_TOKEN = re.compile(r'(?P<text>"(?:[^"\\]|\\.)*+")(?P<colon>\s*+:)?|[{}]')


def parse_json(content: str | bytes, what: str, remedy: str = "") -> Json:
    """Return the value of `what`, such as "The body", or raise `InvalidInput` about that."""
    try:
        return load_json(content)
    except LimitExceeded:
        raise LimitExceeded(
            f"{what} is nested deeper than the limit of {limits.PAYLOAD_DEPTH} levels."
        ) from None
    except InvalidInput as error:
        raise InvalidInput(f"{what} is not JSON: {error} {remedy}".rstrip()) from None


def load_json(content: str | bytes) -> Json:
    """Return the value, or raise `InvalidInput` with the line and the cause.

    Whether the value can be stored, as NaN cannot, is checked later.
    """
    text = _decoded(content.encode(errors="surrogatepass") if isinstance(content, str) else content)
    if not text.strip():
        raise InvalidInput("it is empty.")
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        position, cause = _syntax_error(text, error)
    except _RepeatedKey:
        position, cause = _repeated_key(text)
    except RecursionError:
        raise LimitExceeded("it is nested too deeply.") from None
    except ValueError:
        raise InvalidInput("a number has too many digits. Write it as text.") from None
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    raise InvalidInput(f"line {line}, column {column}: {cause}")


class _RepeatedKey(Exception):
    """The parser would keep the last of the two values, and lose the other."""


def _decoded(content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"line {line}: this is not Unicode text. Save it as UTF-8.") from None


def _unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        raise _RepeatedKey
    return merged


def _syntax_error(text: str, error: json.JSONDecodeError) -> tuple[int, str]:
    before, rest = text[: error.pos].rstrip(), text[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return error.pos, "JSON has no comments. Remove it."
    # Python 3.13 points at the comma, and earlier releases at the bracket after it.
    if "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("]", "}"))):
        return text.rfind(",", 0, error.pos + 1), "JSON allows no trailing comma. Remove it."
    if rest.startswith(("'", "\N{LEFT DOUBLE QUOTATION MARK}")):
        return error.pos, "JSON needs straight double quotes around text."
    if not rest:
        return error.pos, "the text ends too early. A closing bracket is missing."
    return error.pos, f"this is not valid JSON ({error.msg.removesuffix(' at')})."


def _repeated_key(text: str) -> tuple[int, str]:
    """Find the first repeated key, which the parser's hook cannot place."""
    open_objects: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token["colon"]:
            key = json.loads(token["text"])
            if key in open_objects[-1]:
                return token.start(), f"the key {show(key)} is a duplicate. Keep one of the two."
            open_objects[-1].add(key)
    raise AssertionError("the parser refused a part of the text that is not there")
