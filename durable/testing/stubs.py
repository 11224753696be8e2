"""Fakes that stand in for step types."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

from durable.errors import ConfigurationError
from durable.machine.pure_steps import PURE_STEPS
from durable.steps.app import App
from durable.steps.builtin import BUILT_IN
from durable.steps.callbacks import call_host
from durable.steps.context import Context
from durable.steps.registry import Registry
from durable.steps.step_types import Function, StepType


class Stub(StepType[..., Any]):
    """What `Environment.stub` returns. `calls` lists the config of each call so far.

    It has none of the real step type's hooks. Add any with `@stub.resume`, `@stub.cancel` and
    `@stub.reassign`.
    """

    def __init__(self, real: StepType[..., Any], answers: Sequence[object]) -> None:
        # A built-in's outputs are trusted to be JSON, and a stub's cannot be.
        super().__init__(real.key, self._answer, replace(real.options, built_in=False))
        self.calls: list[Any] = []
        self.answered = 0
        """The calls whose result was not lost in a crash."""
        self._answers = [_function(answer, real.handler) for answer in answers or [None]]
        asking = (answer for answer in self._answers if answer.takes == 2)
        self.handler.config = next(asking, real.handler).config

    async def _answer(self, ctx: Context, config: Any) -> Any:
        answer = self._answers[min(self.answered, len(self._answers) - 1)]
        self.calls.append(config)
        self.answered += 1
        return await call_host(answer.call, *(ctx, config)[: answer.takes])


class StubbedApp(App):
    """An app as the validator should see it: as it is, plus what its stubs make up for."""

    def __init__(self, app: App) -> None:
        self.stubs: dict[str, Stub] = {}
        self._app = app
        self._lifespan = app._lifespan
        self._lacking = App()
        self._step_types = ChainMap(app._step_types, self._lacking._step_types)  # type: ignore[assignment]
        self._rates = app._rates

    @property
    def registry(self) -> Registry:  # type: ignore[override]
        registry, notify = self._app.registry, self.stubs.get("notify")
        return replace(registry, notifier=notify) if notify and not registry.notifier else registry

    def stub(self, key: str, answers: Sequence[object], outcomes: Sequence[str] | None) -> Stub:
        """Stand in for a step type. `outcomes` are those of one that the app lacks."""
        if key in PURE_STEPS:
            raise ConfigurationError(f'A "{key}" node has no handler, so it cannot be stubbed.')
        real = BUILT_IN.get(key) or self._app.step_types.get(key)
        if real and outcomes is not None:
            raise ConfigurationError(f'"{key}" has outcomes of its own. Leave out `outcomes`.')
        if real is None and (outcomes is not None or key not in self._step_types):
            self._lacking._step_types.pop(key, None)
            made_up = self._lacking.step(key, outcomes=("next",) if outcomes is None else outcomes)
            placeholder = made_up(lambda ctx: None)
            placeholder.resume(lambda ctx: None)  # Nothing says that it cannot have escalations.
            placeholder.reassign(lambda ctx: None)
        stub = self.stubs[key] = Stub(real or self._step_types[key], answers)
        return stub


def _function(answer: object, real: Function) -> Function:
    async def constant() -> object:
        if _is_error(answer):
            raise answer
        return answer

    call: Callable[..., Any] = answer if callable(answer) and not _is_error(answer) else constant
    return Function(call, ("ctx", "config"), real)


def _is_error(answer: object) -> TypeGuard[BaseException | type[BaseException]]:
    return issubclass(answer if isinstance(answer, type) else type(answer), BaseException)
