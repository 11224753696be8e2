"""The values that the parts of a dry run pass to a player."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from durable.dry_runs.results import Basis
from durable.machine.records import Subject
from durable.payloads import Json

if TYPE_CHECKING:
    from durable.dry_runs.families import Family


class Start(NamedTuple):
    """What an instance begins with."""

    input: Json
    trigger: Json
    subject: Subject | None


class Arrival(NamedTuple):
    """What is going to end a wait: the event under `key`, or with no key its condition."""

    at: datetime
    key: str | None = None
    payload: Json = None


@dataclass(slots=True)
class Remarks:
    """What a dry run knows of an attempt that its history does not say."""

    basis: Basis = Basis.COMPUTED
    deadline: datetime | None = None
    family: "Family | None" = None


@dataclass(frozen=True, slots=True)
class Position:
    """Where an instance stands among the others.

    `name` is its own, as in "each.3". `prefix`, as in "each.", is shared with its siblings, and
    `scripted` lists the prefixes that something is assumed under.
    """

    name: str = ""
    prefix: str = ""
    scripted: Sequence[str] = ("",)
    depth: int = 0
    on_end: Callable[[], None] | None = None
