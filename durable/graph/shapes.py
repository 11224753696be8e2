"""What validation knows about the application: its step types and its registrations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter


@dataclass(frozen=True)
class StepShape:
    """A step type without its handler.

    `outcomes` may be a function of the config as the handler gets it. A `config` or `output` of
    None allows anything. Only a step that `waits` can have escalations, and only one that
    `reassigns` can have the action of that name.
    """

    key: str
    outcomes: Sequence[str] | Callable[[Any], Sequence[str]] = ("next",)
    config: TypeAdapter[Any] | None = None
    output: TypeAdapter[Any] | None = None
    description: str = ""
    waits: bool = False
    reassigns: bool = False


@dataclass(frozen=True)
class SubjectShape:
    """A subject type without its functions. Its fields are named by their serialization aliases.

    `scans` says that its records can be listed, and `finds` that one can be found by a field.
    """

    fields: TypeAdapter[Any]
    writable: frozenset[str] = frozenset()
    scans: bool = False
    finds: bool = False


@dataclass(frozen=True)
class LifecycleShape:
    """A lifecycle without its states or its guard."""

    subject_type: str
    transitions: frozenset[str]


@dataclass(frozen=True)
class HostShape:
    """What the application has registered besides step types.

    `definitions` maps the keys that can be started to their subject types. None means that they
    are not known, as with no database.
    """

    subjects: Mapping[str, SubjectShape] = field(default_factory=dict)
    owner: TypeAdapter[Any] | None = None
    calendars: frozenset[str] = frozenset()
    endpoints: frozenset[str] = frozenset()
    lifecycles: Mapping[str, LifecycleShape] = field(default_factory=dict)
    notifier: bool = False
    directory: bool = False
    authorizer: bool = False
    definitions: Mapping[str, str | None] | None = None
