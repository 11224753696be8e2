"""What validation knows about a step type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter


@dataclass(frozen=True)
class StepShape:
    """A step type without its handler.

    `outcomes` may be a function of the config as the handler gets it. A `config` or `output` of
    None allows anything.
    """

    key: str
    outcomes: Sequence[str] | Callable[[Any], Sequence[str]] = ("next",)
    config: TypeAdapter[Any] | None = None
    output: TypeAdapter[Any] | None = None
    description: str = ""
