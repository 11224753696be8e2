"""Reading the types that users write on their functions."""

import functools
import inspect
from collections.abc import Callable
from types import NoneType, SimpleNamespace
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from durable.errors import ConfigurationError


def annotation(function: Callable[..., object], name: str) -> Any:
    """Return the type of a parameter, or of "return". With none, it is `Any`."""
    while isinstance(function, functools.partial):
        function = function.func
    if not inspect.isroutine(function):
        function = type(function).__call__
    written = getattr(function, "__annotations__", {}).get(name, Any)
    if isinstance(written, type):
        return written
    if written is None:
        return NoneType
    # One at a time: another annotation may name something imported only for type checkers.
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    holder: Any = SimpleNamespace(__annotations__={name: written})
    try:
        return get_type_hints(holder, namespace, include_extras=True)[name]
    except NameError as error:
        raise ConfigurationError(
            f"The annotation {written!r} of {function.__qualname__} cannot be resolved: {error}. "
            "Define or import that type at the top level of its module."
        ) from None


@functools.lru_cache(maxsize=1024)
def adapter_for(kind: Any) -> TypeAdapter[Any]:
    """Return the validator of a type."""
    try:
        return TypeAdapter(kind)
    except PydanticUserError:
        raise ConfigurationError(
            f"{kind!r} cannot be read from JSON. Use a type that pydantic knows, such as a model."
        ) from None


def explain(error: ValidationError, root: str) -> str:
    """Put a validation error in one line, with paths from `root`."""
    problems = error.errors(include_url=False, include_input=False)
    return " ".join(
        f"{'.'.join([root, *map(str, problem['loc'])])}: {problem['msg'].rstrip('.')}."
        for problem in problems[:10]
    )
