"""A step type: a handler, its hooks, and what the catalogue says of it."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any, Generic, ParamSpec, TypeVar, Union, get_args, get_origin

from pydantic import TypeAdapter

from durable.errors import ConfigurationError
from durable.graph.retries import RetryPolicy
from durable.graph.shapes import StepShape
from durable.steps.annotations import adapter_for, annotation
from durable.steps.quotas import Rate
from durable.steps.results import Done, Wait

P = ParamSpec("P")
R = TypeVar("R")
Hook = TypeVar("Hook", bound=Callable[..., object])

DEFAULT_QUEUE = "default"
DEFAULT_TIMEOUT = 600.0


class Function:
    """A user's function, and which of its role's arguments it takes."""

    def __init__(
        self, call: Callable[..., Any], offered: Sequence[str], handler: "Function | None" = None
    ) -> None:
        self.call = call
        self._handler = handler
        target = call if inspect.isroutine(call) else getattr(call, "func", type(call).__call__)
        self.threaded = not inspect.iscoroutinefunction(target)
        signature = inspect.signature(call)
        self._names = [
            name
            for name, parameter in signature.parameters.items()
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        ][: len(offered)]
        if any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values()):
            self._names += offered[len(self._names) :]
        try:
            signature.bind(*self._names)
        except TypeError as error:
            raise ConfigurationError(
                f"{getattr(call, '__qualname__', call)} must take ({', '.join(offered)}): {error}."
            ) from None
        self.takes = len(self._names)
        self.skips_config = self._names[1:] == list(offered[2:]) != []
        """It is written as `(ctx, signal)`, or likewise for another hook."""

    @functools.cached_property
    def config(self) -> TypeAdapter[Any] | None:
        """The validator of its config, or its handler's. Read late, so that types may follow."""
        if self.takes < 2 or self.skips_config:
            return None
        kind = annotation(self.call, self._names[1])
        if kind is Any:
            return self._handler.config if self._handler else None
        return None if kind is dict else adapter_for(kind)


@dataclass(frozen=True, slots=True)
class StepOptions:
    """The checked arguments of `app.step`."""

    outcomes: Sequence[str] | Callable[[Any], Sequence[str]] = ("next",)
    retry: RetryPolicy | None = None
    timeout: float = DEFAULT_TIMEOUT
    queue: str = DEFAULT_QUEUE
    ability: str | None = None
    concurrency: int | None = None
    rate: Rate | None = None
    built_in: bool = False
    guarded: bool = True
    """Whether the authorizer is asked before each attempt."""
    effects: bool = True
    """False only for built-in steps that touch nothing, which need no commit before they run."""

    @property
    def limited(self) -> bool:
        """Whether each attempt needs a place under a `concurrency` or a `rate`."""
        return self.concurrency is not None or self.rate is not None


class StepType(Generic[P, R]):
    """What `@app.step` returns. Calling it calls the handler, as in a unit test."""

    def __init__(self, key: str, handler: Callable[P, R], options: StepOptions) -> None:
        functools.update_wrapper(self, handler, updated=())
        self.key = key
        self.options = options
        self.handler = Function(handler, ("ctx", "config"))
        self.on_resume: Function | None = None
        self.on_cancel: Function | None = None
        self.on_reassign: Function | None = None
        self.on_simulate: Function | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.handler.call(*args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"<step type {self.key}>"

    def resume(self, function: Hook) -> Hook:
        """Register `(ctx, config, signal)`, which is called when this step's `Wait` fires.

        It may complete, fail or wait again. If it is retried, it gets the same signal.
        """
        self.on_resume = Function(function, ("ctx", "config", "signal"), self.handler)
        return function

    def cancel(self, function: Hook) -> Hook:
        """Register `(ctx, config, state)`, which lets go of what an abandoned visit held.

        It runs at least once when a visit that has begun is cancelled, outlives the instance's
        timeout, or fails for good. `state` is that of the visit's last `Wait`, and may be left
        out. If it returns a `Wait`, it is called again when that fires.
        """
        self.on_cancel = Function(function, ("ctx", "config", "state"), self.handler)
        return function

    def reassign(self, function: Hook) -> Hook:
        """Register `(ctx, config, users)`, which serves the `reassign` action of an escalation.

        `users` are the ids that the action's `to` resolved to. The step goes on waiting.
        """
        self.on_reassign = Function(function, ("ctx", "config", "users"), self.handler)
        return function

    def simulate(self, function: Hook) -> Hook:
        """Register `(ctx, config)`, which answers for this step in a dry run. It has no effects.

        It returns or raises what the handler would. To return a `Wait`, it takes `signal` too:
        that is None at first, and it is called again with the signal when the wait fires.
        """
        self.on_simulate = Function(function, ("ctx", "config", "signal"), self.handler)
        return function

    def shape(self) -> StepShape:
        """Describe the step type to the validator."""
        return StepShape(
            key=self.key,
            outcomes=self.options.outcomes,
            config=self.handler.config,
            output=self._output(),
            description=inspect.getdoc(self.handler.call) or "",
            waits=self.on_resume is not None,
            reassigns=self.on_reassign is not None,
        )

    def _output(self) -> TypeAdapter[Any] | None:
        functions = filter(None, [self.handler, self.on_resume])
        kinds = [kind for f in functions for kind in _outputs(annotation(f.call, "return"))]
        if not kinds or Any in kinds:
            return None
        return adapter_for(functools.reduce(operator.or_, kinds))


def built_in(
    key: str, *, effects: bool = True, guarded: bool = True
) -> Callable[[Callable[P, R]], StepType[P, R]]:
    """The `app.step` of the built-in steps."""
    options = StepOptions(built_in=True, guarded=guarded and effects, effects=effects)
    return lambda handler: StepType(key, handler, options)


def _outputs(returned: Any) -> list[Any]:
    """List the output types in a return annotation."""
    origin = get_origin(returned)
    if origin in (Union, UnionType, Done):
        return [kind for member in get_args(returned) for kind in _outputs(member)]
    if returned is Wait:
        return []
    return [Any if returned in (Done, object) else returned]
