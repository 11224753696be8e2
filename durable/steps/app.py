"""The application: its catalogue of step types, and their shared dependencies."""

import re
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from inspect import isasyncgenfunction, signature
from types import MappingProxyType
from typing import Any, ParamSpec, TypeAlias, TypeVar

from pydantic import ValidationError

from durable import payloads
from durable.errors import ConfigurationError, InvalidInput
from durable.graph.durations import to_seconds
from durable.graph.retries import RetryPolicy
from durable.graph.shapes import StepShape
from durable.steps.annotations import explain
from durable.steps.quotas import Rate, check_count
from durable.steps.registrations import Registrations
from durable.steps.results import DurationLike
from durable.steps.step_types import (
    DEFAULT_QUEUE,
    DEFAULT_TIMEOUT,
    StepOptions,
    StepType,
)
from durable.store.codec import Codec, check_codec

P = ParamSpec("P")
R = TypeVar("R")

Lifespan: TypeAlias = Callable[..., AbstractAsyncContextManager[Any] | AsyncIterator[Any]]

_KEY = re.compile(r"(?=.{,128}$)[\w-]+(\.[\w-]+)+")
_QUEUE = re.compile(r"[\w.:-]{1,128}")


class App(Registrations):
    """The step types that graphs may use, and all else that the host registers.

    `lifespan` is an async context manager function, which may take the app. Each worker process
    enters it once, and what it yields is `ctx.deps`. `codec` transforms every payload at rest.
    """

    def __init__(self, *, lifespan: Lifespan | None = None, codec: Codec | None = None) -> None:
        super().__init__()
        self.registry.codec = None if codec is None else check_codec(codec)
        self._lifespan = lifespan
        self._step_types: dict[str, StepType[..., Any]] = {}
        self._rates: dict[str, Rate] = {}

    @property
    def step_types(self) -> Mapping[str, StepType[..., Any]]:
        """The registered step types, by key."""
        return MappingProxyType(self._step_types)

    def step(
        self,
        key: str,
        *,
        outcomes: Sequence[str] | Callable[[Any], Sequence[str]] = ("next",),
        retry: RetryPolicy | Mapping[str, Any] | None = None,
        timeout: DurationLike | None = None,
        queue: str | None = None,
        concurrency: int | None = None,
        rate: Rate | None = None,
        ability: str | None = None,
    ) -> Callable[[Callable[P, R]], StepType[P, R]]:
        """Register `(ctx, config)` as the handler of a step type. A plain `def` runs in a thread.

        `key` contains a dot, as in "shop.charge". `outcomes` may be a function of the config.
        `retry` has the keys of a node's `retry`. `timeout` bounds one running attempt, and is ten
        minutes by default. `queue` lets `durable-worker --queues` choose this step type.
        `concurrency` and `rate` bound its attempts across all workers, retries included.
        `ability` is what the authorizer is asked about, and is the key by default.
        """
        if not isinstance(key, str) or not _KEY.fullmatch(key):
            raise ConfigurationError(
                f'A step type\'s key is words joined by dots, as in @app.step("shop.charge"), '
                f"and at most 128 characters. {key!r} is not."
            )
        try:
            options = StepOptions(
                outcomes=outcomes if callable(outcomes) else _check_outcomes(outcomes),
                retry=None if retry is None else RetryPolicy.model_validate(retry),
                timeout=DEFAULT_TIMEOUT if timeout is None else _check_timeout(timeout),
                queue=DEFAULT_QUEUE if queue is None else _check_queue(queue),
                concurrency=None
                if concurrency is None
                else check_count(concurrency, "concurrency"),
                rate=_check_rate(rate),
                ability=payloads.check_id(ability, "ability"),
            )
        except ValidationError as error:
            raise ConfigurationError(f'Step type "{key}": {explain(error, "retry")}') from None
        except InvalidInput as error:
            raise ConfigurationError(f'Step type "{key}": {error}') from None

        def register(handler: Callable[P, R]) -> StepType[P, R]:
            # Decorators may be stacked, to give one function two keys.
            function = handler.handler.call if isinstance(handler, StepType) else handler
            step_type = StepType(key, function, options)
            self._add(step_type)
            return step_type

        return register

    def include(self, other: "App") -> None:
        """Add all that another app has registered so far."""
        if other._lifespan and self._lifespan not in (None, other._lifespan):
            raise ConfigurationError(
                "Both apps have a lifespan, and there is only one ctx.deps. "
                "Give the including app one lifespan that serves all the steps."
            )
        for step_type in other._step_types.values():
            self._add(step_type)
        self.registry.include(other.registry)
        self._lifespan = self._lifespan or other._lifespan

    def shapes(self) -> dict[str, StepShape]:
        """Describe every step type to the validator."""
        return {key: step_type.shape() for key, step_type in self._step_types.items()}

    def catalogue(self) -> dict[str, Any]:
        """Return the step types and all else that graphs may name, as JSON for a visual builder."""
        from durable.steps.catalogue import catalogue

        return catalogue(self.shapes(), self.registry)

    def graph_schema(self) -> dict[str, Any]:
        """Return the JSON Schema of this app's graphs, which gives an editor its completions."""
        from durable.graph.editor_schema.documents import graph_schema

        return graph_schema(self.shapes())

    @asynccontextmanager
    async def dependencies(self) -> AsyncIterator[Any]:
        """Enter the lifespan, and yield what becomes `ctx.deps`."""
        enter: Any = self._lifespan
        if enter is None:
            yield None
            return
        if isasyncgenfunction(enter):
            enter = asynccontextmanager(enter)
        async with enter(self) if signature(enter).parameters else enter() as deps:
            yield deps

    def _add(self, step_type: StepType[..., Any]) -> None:
        if self._step_types.setdefault(step_type.key, step_type) is not step_type:
            raise ConfigurationError(f'The step type "{step_type.key}" is registered twice.')
        if (rate := step_type.options.rate) and rate.key:
            first = self._rates.setdefault(rate.key, rate)
            if first != rate:
                raise ConfigurationError(f"Rates with one key must be equal: {first} and {rate}.")


def _check_outcomes(outcomes: Sequence[str]) -> tuple[str, ...]:
    listed = isinstance(outcomes, Collection) and not isinstance(outcomes, str)
    if not listed or not outcomes or not all(isinstance(o, str) for o in outcomes):
        raise InvalidInput(
            f'outcomes must be a list such as ["paid", "declined"], not {outcomes!r}.'
        )
    if "error" in outcomes:
        raise InvalidInput('"error" cannot be an outcome. Raise Fail to follow the error edge.')
    return tuple(dict.fromkeys(outcomes))


def _check_timeout(timeout: DurationLike) -> float:
    if seconds := to_seconds(timeout, "timeout"):
        return seconds
    raise InvalidInput("timeout must be longer than zero.")


def _check_rate(rate: Rate | None) -> Rate | None:
    if isinstance(rate, Rate | None):
        return rate
    raise InvalidInput(f'rate must be a Rate, such as Rate(100, per="1m"), not {rate!r:.60}.')


def _check_queue(queue: str) -> str:
    if isinstance(queue, str) and _QUEUE.fullmatch(queue):
        return queue
    raise InvalidInput(f"queue must be a name with no spaces or commas, not {queue!r}.")
