"""Lifecycles: the moves that `transition` steps may make in one field of a subject type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from durable import payloads
from durable.errors import ConfigurationError, InvalidInput
from durable.graph.shapes import LifecycleShape
from durable.payloads import Json
from durable.steps.callbacks import Callback
from durable.steps.subjects import SubjectType

_GUARD_TAKES = ("subject", "transition", "fields", "actor", "owner", "reason", "db")


@dataclass(frozen=True, slots=True)
class Transition:
    """The states that a move may leave, and the one that it reaches, as a graph reads them."""

    sources: list[Json]
    target: Json


class Lifecycle:
    """What `app.lifecycle` registers."""

    def __init__(
        self,
        name: str,
        subject_type: SubjectType,
        field: str,
        transitions: Mapping[str, tuple[object, object]],
        guard: Callable[..., Any] | None,
    ) -> None:
        subject_type.check_writes(field)
        self.name = name
        self.subject_type = subject_type
        self.field = field
        self.guard = guard and Callback(guard, _GUARD_TAKES, f'The guard of "{name}"')
        try:
            self.transitions = self._read(transitions)
        except InvalidInput as error:
            raise ConfigurationError(f'The lifecycle "{name}": {error}') from None

    def shape(self) -> LifecycleShape:
        """Describe the lifecycle to the validator."""
        return LifecycleShape(self.subject_type.key, frozenset(self.transitions))

    def _read(self, transitions: object) -> dict[str, Transition]:
        form = 'transitions maps each name to (from, to), as in {"pay": (["sent"], "paid")}.'
        if not isinstance(transitions, Mapping) or not transitions:
            raise InvalidInput(form)
        read = {}
        for name, move in transitions.items():
            if not isinstance(move, tuple | list) or len(move) != 2:
                raise InvalidInput(form)
            sources, target = payloads.to_payload(move, f"transitions.{name}")
            states = [self._state(s) for s in (sources if isinstance(sources, list) else [sources])]
            read[payloads.check_name(name, "A transition's name")] = Transition(
                states, self._state(target)
            )
        return read

    def _state(self, given: Json) -> Json:
        return payloads.to_payload(self.subject_type.typed(self.field, given), "A state")
