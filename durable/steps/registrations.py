"""The calls by which a host tells the engine about its own world."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from pydantic import BaseModel

from durable.errors import ConfigurationError, did_you_mean
from durable.graph.calendars import Calendar
from durable.steps.callbacks import Callback
from durable.steps.endpoints import Endpoint
from durable.steps.lifecycles import Lifecycle
from durable.steps.listeners import Occasion
from durable.steps.registry import Directory, Registry
from durable.steps.subjects import RecordType, SubjectType

HostFunction: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=HostFunction)

_NAME = re.compile(r"[\w.-]{1,128}")


class Registrations:
    """The part of `App` that is not about step types.

    Each function is async, and takes only the arguments that it wants: by name, or else in the
    order listed. `db` is an asyncpg connection, and `owner` a tenant's id or None.
    """

    def __init__(self) -> None:
        self.registry = Registry()

    def subject(
        self,
        key: str,
        model: type[BaseModel],
        *,
        load: HostFunction,
        write: HostFunction | None = None,
        writable: Iterable[str] = (),
        owner_field: str | None = None,
        shared: bool = False,
        scan: HostFunction | None = None,
        find: HostFunction | None = None,
    ) -> None:
        """Register a subject type, whose fields are the model's.

        - `load(db, id)` returns the model, or None. An id is text unless it is annotated.
        - `write(db, id, field, value)` sets one of the `writable` fields, inside `once`.
        - `owner_field` holds a record's tenant. Owners can reach a type that has none only if it
          is `shared`, and then each can reach every record.
        - `scan(db, after, limit, owner)` returns the next ids in order, for `for_each`.
        - `find(db, field, value, owner)` returns the id for a webhook's `lookup`, or None.
        """
        subject_type = SubjectType(
            _check_name(key, "subject type"),
            model,
            load=load,
            write=write,
            writable=writable,
            owner_field=owner_field,
            shared=shared,
            scan=scan,
            find=find,
        )
        self.registry.add("subjects", key, subject_type)

    def owner(self, model: type[BaseModel], *, load: HostFunction) -> None:
        """Register the fields behind `owner.*`. `load(db, id)` returns the model, or None."""
        self.registry.set("owner", RecordType("the owner", model, load))

    def directory(
        self, *, roles: HostFunction | None = None, is_member: HostFunction | None = None
    ) -> None:
        """Register who is who.

        `roles(owner, role, db)` returns the ids of the users who hold a role.
        `is_member(owner, user, db)` says whether a user belongs to an owner.
        """
        holders = Callback(roles, ("owner", "role", "db"), "roles") if roles else None
        member = Callback(is_member, ("owner", "user", "db"), "is_member") if is_member else None
        self.registry.set("directory", Directory(holders, member))

    def authorizer(self, function: F) -> F:
        """Register `(actor, owner, ability, subject, node, instance_id, db)`, returning a bool.

        It is asked before each attempt of a step with effects, and before each escalation action.
        `actor` is a user's id, or None for the system. A denial fails the step for good.
        """
        offered = ("actor", "owner", "ability", "subject", "node", "instance_id", "db")
        self.registry.set("authorizer", Callback(function, offered, "The authorizer"))
        return function

    def verifier(self, function: F) -> F:
        """Register `(body, headers, secret, definition, owner)`, to check incoming webhooks.

        `body` is the raw bytes, and the names in `headers` are in lower case. Return True to
        accept a request, False or raise to refuse it, or None to require Standard Webhooks.
        """
        offered = ("body", "headers", "secret", "definition", "owner")
        self.registry.set("verifier", Callback(function, offered, "The verifier"))
        return function

    def calendar(self, name: str, calendar: Calendar) -> None:
        """Register opening hours and holidays, for durations in business time."""
        if not isinstance(calendar, Calendar):
            raise ConfigurationError(f"A calendar is a durable.Calendar, not {calendar!r:.60}.")
        self.registry.add("calendars", _check_name(name, "calendar"), calendar)

    def notifier(self, function: F) -> F:
        """Register what sends notifications. It is called with a `Notification`, at least once.

        It may raise as a handler does, and a plain `def` runs in a thread.
        """
        if not callable(function):
            raise ConfigurationError(f"The notifier must be a function, not {function!r:.60}.")
        self.registry.set("notifier", function)
        return function

    def endpoint(self, name: str, url: str, secret: str) -> None:
        """Register a URL that `webhook` steps may send to, by its name.

        `secret` signs the requests. As in Standard Webhooks, it is "whsec_" and a key in base64.
        """
        self.registry.add("endpoints", name, Endpoint(_check_name(name, "endpoint"), url, secret))

    def lifecycle(
        self,
        name: str,
        *,
        subject_type: str,
        field: str,
        transitions: Mapping[str, tuple[object, object]],
        guard: HostFunction | None = None,
    ) -> None:
        """Register the moves that `transition` steps may make in a field of a subject type.

        - `transitions` maps each name to `(from, to)`, where `from` is a state or a list of them.
        - `guard(subject, transition, fields, actor, owner, reason, db)` returns True to allow a
          move. Otherwise it returns False, or the text to deny it with.
        - The subject type's `write` stores the state. Leave `field` out of its `writable`, or a
          `set_field` can go round the lifecycle.
        """
        subjects = self.registry.subjects
        if subject_type not in subjects:
            raise ConfigurationError(
                f'Register the subject type "{subject_type}" before its lifecycle.'
                + did_you_mean(str(subject_type), subjects)
            )
        lifecycle = Lifecycle(
            _check_name(name, "lifecycle"), subjects[subject_type], field, transitions, guard
        )
        self.registry.add("lifecycles", name, lifecycle)

    def on(self, event: str) -> Callable[[F], F]:
        """Register a listener, which is called with a `LifecycleEvent` at least once, after the
        commit that it tells of. If it raises, it is called again later."""
        if event not in list(Occasion):
            raise ConfigurationError(
                f"There is no lifecycle event {event!r}. They are {', '.join(Occasion)}."
                + did_you_mean(str(event), Occasion)
            )

        def register(listener: F) -> F:
            self.registry.listen(event, listener)
            return listener

        return register


def _check_name(name: str, what: str) -> str:
    if isinstance(name, str) and _NAME.fullmatch(name):
        return name
    raise ConfigurationError(
        f"The name of each {what} is up to 128 letters, digits, dots, hyphens and underscores. "
        f"{name!r:.60} is not."
    )
