"""The functions that a host registers, each of which takes only the arguments that it wants."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import anyio.to_thread

from durable.errors import ConfigurationError
from durable.steps.annotations import annotation


class Callback:
    """A parameter named as one of `offered` gets that value. The others get the rest, in order."""

    def __init__(self, function: Callable[..., Any], offered: Sequence[str], role: str) -> None:
        if not callable(function):
            raise ConfigurationError(f"{role} must be an async function, not {function!r:.60}.")
        self._function = function
        self._positional: list[str] = []
        self._parameters: dict[str, str] = {}
        self._keywords: list[str] = []
        by_keyword = False
        parameters = inspect.signature(function).parameters
        rest = [name for name in offered if name not in parameters]
        for name, parameter in parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                self._positional += rest
                rest = []
            elif parameter.kind is parameter.VAR_KEYWORD:
                self._keywords += rest
            elif name in offered and (by_keyword or parameter.kind is parameter.KEYWORD_ONLY):
                self._keywords.append(name)
                self._parameters[name] = name
            elif name in offered or (rest and parameter.default is parameter.empty):
                self._positional.append(name if name in offered else rest.pop(0))
                self._parameters[self._positional[-1]] = name
            elif parameter.default is parameter.empty:
                raise ConfigurationError(
                    f'{role} has a parameter "{name}", but it is called with only '
                    f"({', '.join(offered)})."
                )
            else:
                by_keyword = True  # It keeps its default, so later ones cannot go by position.

    def wants(self, name: str) -> bool:
        """Say whether the function takes this value."""
        return name in self._positional or name in self._keywords

    def type_of(self, name: str) -> Any:
        """Return the annotation of the parameter that takes this value, or `Any`."""
        return annotation(self._function, self._parameters.get(name, ""))

    async def __call__(self, **values: object) -> Any:
        positional = [values[name] for name in self._positional]
        result = self._function(*positional, **{name: values[name] for name in self._keywords})
        return await result if inspect.isawaitable(result) else result


async def call_host(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a listener or a notifier. As with handlers, a plain `def` runs in a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
    return await result if inspect.isawaitable(result) else result
