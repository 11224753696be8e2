"""Reading JSON that a user wrote, on a command line or in a request."""

import json
from collections import Counter

from durable import limits
from durable.errors import InvalidInput, LimitExceeded
from durable.payloads import Json

_RULES = "JSON is one value, with double quotes, no comments and no trailing commas."


def parse_json(content: str | bytes, what: str, remedy: str | None = None) -> Json:
    """Return the value, or raise `InvalidInput`. Whether it can be stored is checked later."""
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos : error.pos + 20].partition("\n")[0]
        found = f"found {rest!r}" if rest else "the text ends"
        raise InvalidInput(
            f"{what} is not JSON: line {error.lineno}, column {error.colno}: "
            f"{error.msg.removesuffix(' at')}, but {found}. {remedy or _RULES}"
        ) from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{what} is not Unicode text. Save it as UTF-8.") from None
    except RecursionError:
        raise LimitExceeded(
            f"{what} is nested deeper than the limit of {limits.PAYLOAD_DEPTH} levels."
        ) from None
    except ValueError as error:
        raise InvalidInput(f"{what} cannot be used: {error}") from None


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'the key "{key:.60}" is a duplicate. Keep one of the two.')
    return merged
