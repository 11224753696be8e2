"""What a host has registered with its app, besides step types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from durable.errors import ConfigurationError
from durable.graph.calendars import Almanac, Calendar
from durable.graph.failures import FailureCode
from durable.graph.shapes import HostShape
from durable.machine.program import Program
from durable.machine.records import Subject
from durable.steps.annotations import adapter_for
from durable.steps.callbacks import Callback
from durable.steps.endpoints import Endpoint
from durable.steps.lifecycles import Lifecycle
from durable.steps.results import Fail, Retry
from durable.steps.subjects import Record, RecordType, SubjectType
from durable.store.codec import Codec


@dataclass(frozen=True, slots=True)
class Directory:
    """Who holds a role, and who belongs to an owner."""

    roles: Callback | None
    is_member: Callback | None


@dataclass(slots=True)
class Registry:
    """Filled in by `App`'s methods, and read by the engine and the built-in steps."""

    subjects: dict[str, SubjectType] = field(default_factory=dict)
    calendars: dict[str, Calendar] = field(default_factory=dict)
    endpoints: dict[str, Endpoint] = field(default_factory=dict)
    lifecycles: dict[str, Lifecycle] = field(default_factory=dict)
    listeners: dict[str, list[Callable[..., Any]]] = field(default_factory=dict)
    codec: Codec | None = None
    owner: RecordType | None = None
    directory: Directory | None = None
    authorizer: Callback | None = None
    verifier: Callback | None = None
    notifier: Callable[..., Any] | None = None

    def set(self, name: str, value: object) -> None:
        """Register one of the things that an app has only one of."""
        if getattr(self, name) not in (None, value):
            raise ConfigurationError(f"The app's {name} is registered twice.")
        setattr(self, name, value)

    def add(self, table: str, key: str, value: object) -> None:
        """Register something under a key."""
        if getattr(self, table).setdefault(key, value) is not value:
            raise ConfigurationError(f'"{key}" is registered twice among the app\'s {table}.')

    def listen(self, event: str, listener: Callable[..., Any]) -> None:
        """Add a listener, unless it is there already."""
        if listener not in (listeners := self.listeners.setdefault(event, [])):
            listeners.append(listener)

    def include(self, other: "Registry") -> None:
        """Take in everything that another registry has."""
        for name in (entry.name for entry in fields(self)):
            theirs = getattr(other, name)
            if name == "listeners":
                for event, listener in ((e, fn) for e, fns in theirs.items() for fn in fns):
                    self.listen(event, listener)
            elif isinstance(theirs, dict):
                for key, value in theirs.items():
                    self.add(name, key, value)
            elif theirs is not None:
                self.set(name, theirs)

    def subject_type(self, subject: Subject) -> SubjectType:
        """Return a subject's type. Raises `Retry` if it is missing, as a deploy may bring it."""
        if subject_type := self.subjects.get(subject.type):
            return subject_type
        message = f'The app has no subject type "{subject.type}". Register it with app.subject().'
        raise Retry(FailureCode.ADAPTER_MISSING, message)

    async def read_subject(self, db: Any, subject: Subject, owner: str | None) -> Record:
        """Load an instance's subject, or fail the step if it has gone or is another owner's."""
        if record := await self.subject_type(subject).read_as(db, subject.id, owner):
            return record
        raise Fail(FailureCode.SUBJECT_MISSING, f'No {subject.type} has the id "{subject.id}".')

    def almanac(self, program: Program) -> Almanac:
        """Return what computes a graph's deadlines."""
        return Almanac(program.zone, program.calendar, self.calendars)

    def shape(self, definitions: Mapping[str, str | None] | None = None) -> HostShape:
        """Describe the host to the validator."""
        return HostShape(
            subjects={key: subject.shape() for key, subject in self.subjects.items()},
            owner=adapter_for(self.owner.model) if self.owner else None,
            calendars=frozenset(self.calendars),
            endpoints=frozenset(self.endpoints),
            lifecycles={name: each.shape() for name, each in self.lifecycles.items()},
            notifier=self.notifier is not None,
            directory=self.directory is not None and self.directory.roles is not None,
            authorizer=self.authorizer is not None,
            definitions=definitions,
        )
