"""Pydantic's errors, put in the words of someone who writes JSON."""

from collections.abc import Callable, Mapping

from pydantic_core import ErrorDetails

from durable.errors import did_you_mean
from durable.graph import unsupported
from durable.graph.fields import INVALID_CRON, KEY_RULE
from durable.graph.schemas import Known
from durable.graph.wording import listed, show

_EXPECTED = {
    "bool_type": "true or false",
    "dataclass_type": "an object",
    "dict_type": "an object",
    "float_type": "a number",
    "int_type": "a whole number",
    "list_type": "a list",
    "model_type": "an object",
    "string_type": "text",
    "tuple_type": "a list",
}


def explain(
    error: ErrorDetails,
    schema: Known,
    *,
    refused: Mapping[str, str],
    suggest: Callable[[str, list[str]], str] = did_you_mean,
) -> str:
    """Return the message for one error of the model that `schema` describes.

    `refused` holds the keys that are known but not supported, with what to write instead.
    """
    kind, found = error["type"], show(error["input"])
    if kind == "missing":
        return "this key is required."
    if kind == "extra_forbidden":
        key = str(error["loc"][-1])
        if key in refused:
            return unsupported.refusal(f'"{key}" here', refused[key])
        for part in error["loc"][:-1]:
            schema = schema.child(str(part)) or Known()
        keys = schema.keys()
        hint = suggest(key, keys) or (f" The keys are {listed(keys)}." if keys else "")
        return f"the key {show(key)} is unknown.{hint}"
    if kind in ("value_error", "assertion_error", KEY_RULE, INVALID_CRON):
        return error["msg"].removeprefix("Value error, ")
    if kind == "too_short":
        return "this has too few items."
    return f"{expectation(error)}, not {found}."


def expectation(error: ErrorDetails) -> str:
    """Return what the value should have been, as a clause."""
    if error["type"] in _EXPECTED:
        return f"this must be {_EXPECTED[error['type']]}"
    message = error["msg"].replace("Input should", "this must", 1)
    return message[:1].lower() + message[1:]
