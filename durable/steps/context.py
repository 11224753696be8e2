"""What a handler knows of its attempt, and what it can record."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from durable import payloads
from durable.errors import ConfigurationError, InvalidInput, LimitExceeded, did_you_mean
from durable.graph.builtins import StartWorkflowConfig
from durable.graph.calendars import UnknownCalendar
from durable.graph.durations import parse_duration
from durable.graph.failures import FailureCode
from durable.machine.child_steps import Brood
from durable.machine.fans import Fan, Word
from durable.machine.program import Program, Step
from durable.machine.records import Phase, Subject
from durable.machine.state import State
from durable.payloads import Json
from durable.steps.annotations import adapter_for, annotation, explain
from durable.steps.callbacks import Callback
from durable.steps.results import DurationLike, Fail, Retry
from durable.store.database import Connection, Database
from durable.store.fans import StoredFan
from durable.store.hints import Hint

if TYPE_CHECKING:
    from durable.client.client import Client
    from durable.steps.app import App

T = TypeVar("T")

_inside_once: ContextVar[bool] = ContextVar("inside_once", default=False)


class Host(Protocol):
    """What a context needs from whatever runs its attempt. Values cross it encoded."""

    @property
    def client(self) -> "Client": ...
    @property
    def deps(self) -> Any: ...
    @property
    def app(self) -> "App": ...
    def now(self) -> datetime: ...
    def checkpoint(self, scope: str) -> str | None: ...
    async def progress(self, scope: str, value: str) -> None: ...
    async def once(self, scope: str, name: str, effect: Callable[[Any], Awaitable[str]]) -> str: ...
    async def recall(self, scope: str, name: str) -> str | None: ...
    async def outputs(self, node: str) -> list[Json]: ...


class Children(Protocol):
    """What a built-in step can do about its instance's children. `db` is that of a `once`."""

    async def start(self, db: Connection, config: StartWorkflowConfig) -> str: ...
    def started(self, instance_id: str) -> None: ...
    async def open(self, db: Connection, scope: str, fan: Fan, broods: Sequence[Brood]) -> None: ...
    async def tell(self, fan_id: int, word: Word) -> None: ...
    def note_undoable(self) -> None: ...
    async def pass_up_consumptions(self, stored: StoredFan, *, failing: bool) -> None: ...


class EngineHost(Host, Protocol):
    """What built-in steps need as well, because their effects are on the engine's own tables."""

    @property
    def store(self) -> Database: ...
    def hint(self, hint: Hint) -> None: ...
    @property
    def children(self) -> Children: ...
    async def authorize(self, ctx: "Context", ability: str) -> None: ...
    async def ask(self, callback: Callback, **values: object) -> Any:
        """Call a host's function, lending it a `db` if it takes one. Not inside a `once`."""


class Context:
    """A handler's first argument. The values that it hands out are copies."""

    __slots__ = ("_host", "_label", "_program", "_state", "attempt", "instance_id", "node", "visit")

    def __init__(self, host: Host, program: Program, state: State) -> None:
        assert state.work is not None
        self._host = host
        self._program = program
        self._state = state
        self._label = state.work.label
        self.instance_id: str = state.instance_id
        self.node: str = state.node
        self.visit: int = state.visit
        """Which entry of the instance into this node this is, from 1."""
        self.attempt: int = state.work.attempt
        """Which attempt of the visit this is, from 1."""

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt of this visit, and for nothing else. For remote APIs."""
        return f"{self.instance_id}:{self._scope(self._label)}"

    @property
    def original_key(self) -> str:
        """In a compensation, a hook or an escalation, the key that the visit's handler had."""
        return f"{self.instance_id}:{self._scope(Phase.RUN)}"

    @property
    def input(self) -> Json:
        """The instance's input."""
        return payloads.copy(self._state.input)

    @property
    def vars(self) -> dict[str, Json]:
        """What `set` nodes have written."""
        variables: dict[str, Json] = payloads.copy(self._state.vars)
        return variables

    @property
    def checkpoint(self) -> Json:
        """What this visit last gave to `progress`, in any attempt, or None."""
        saved = self._host.checkpoint(self._scope(self._label))
        return None if saved is None else payloads.decode(saved)

    @property
    def deps(self) -> Any:
        """What the app's lifespan yielded."""
        return self._host.deps

    @property
    def client(self) -> "Client":
        """A client on the same database, confined to the instance's owner if it has one."""
        client, owner = self._host.client, self._state.owner
        return client if owner is None else client.for_owner(owner)

    @property
    def app(self) -> "App":
        """The app that this worker serves."""
        return self._host.app

    @property
    def subject(self) -> Subject | None:
        """The `(type, id)` of the record that the instance is about."""
        return self._state.subject

    @property
    def owner(self) -> str | None:
        """The tenant that the instance belongs to."""
        return self._state.owner

    @property
    def started_by(self) -> str | None:
        """The user who started the instance."""
        return self._state.by

    @property
    def actor(self) -> str | None:
        """The user on whose behalf the instance runs, or None if it runs as the system."""
        return self._state.by if self._program.on_behalf else None

    @property
    def logger(self) -> "logging.LoggerAdapter[logging.Logger]":
        """A logger whose records name the instance, the node and the attempt."""
        extra = {"instance_id": self.instance_id, "node": self.node, "attempt": self.attempt}
        return _Logger(logging.getLogger("durable.step"), extra)

    @property
    def timezone(self) -> ZoneInfo:
        """The graph's time zone."""
        return self._program.zone

    def now(self) -> datetime:
        """Return the time by the database's clock, which decides every deadline."""
        return self._host.now()

    def after(self, duration: DurationLike, origin: datetime | None = None) -> datetime:
        """Return the instant a duration after now, by the graph's time zone and calendar."""
        almanac = self.app.registry.almanac(self._program)
        try:
            return almanac.after(parse_duration(duration), origin or self.now())
        except UnknownCalendar as error:
            raise Retry(FailureCode.ADAPTER_MISSING, str(error)) from None

    def output(self, node: str) -> Json:
        """Return the output of a node's latest completed visit, or None if it has had none."""
        return payloads.copy(self._state.outputs.get(self._known(node)))

    async def outputs(self, node: str) -> list[Json]:
        """Return the outputs of every completed visit to a node, oldest first."""
        return await self._host.outputs(self._known(node))

    async def once(self, name: str, fn: Callable[[Any], Awaitable[T]]) -> T:
        """Call `await fn(db)` in a transaction whose writes commit exactly once per visit and name.

        `db` is an asyncpg connection. The result is recorded in the same transaction, and every
        call returns the recorded value: decoded by `fn`'s return annotation, or else as plain
        JSON. If `fn` raises, nothing is written and the error passes through.
        """
        what = f'The result of once("{name}")'
        try:
            payloads.check_name(name, "The name of a once")
            adapter = adapter_for(annotation(fn, "return"))
        except (InvalidInput, ConfigurationError) as error:
            raise Fail(FailureCode.INVALID_CONFIG, str(error)) from None

        def read(recorded: str) -> T:
            try:
                value: T = adapter.validate_json(recorded)
            except ValidationError as error:
                raise Fail(FailureCode.INVALID_OUTPUT, explain(error, what)) from None
            return value

        async def effect(db: Any) -> str:
            recorded = _encode(await fn(db), what)
            read(recorded)  # Before the commit: a value that cannot be read must not be recorded.
            return recorded

        if _inside_once.get():
            message = f'once("{name}") was called inside another once. Use the outer one\'s `db`.'
            raise Fail(FailureCode.INVALID_CONFIG, message)
        token = _inside_once.set(True)
        try:
            return read(await self._host.once(self._scope(self._label), name, effect))
        finally:
            _inside_once.reset(token)

    async def recall(self, name: str, *, original: bool = False) -> Json:
        """Return what `once` recorded under this name in this visit, as plain JSON, or None.

        In a compensation or a hook, `original=True` reads what the visit's handler recorded.
        """
        scope = self._scope(Phase.RUN if original else self._label)
        recorded = await self._host.recall(scope, payloads.check_name(name, "The name of a once"))
        return None if recorded is None else payloads.decode(recorded)

    async def progress(self, value: object) -> None:
        """Save a JSON value that later attempts of this visit read as `ctx.checkpoint`."""
        await self._host.progress(self._scope(self._label), _encode(value, "progress"))

    def _scope(self, label: str) -> str:
        return visit_scope(self.node, self.visit, self._state.origin.restarts, label)

    def _known(self, node: str) -> str:
        if node not in self._program.steps:
            message = f'The graph has no node "{node}".{did_you_mean(node, self._program.steps)}'
            raise Fail(FailureCode.INVALID_REFERENCE, message)
        return node


def host_of(ctx: Context) -> EngineHost:
    """Return the engine behind a built-in step's context."""
    return cast("EngineHost", ctx._host)


def step_of(ctx: Context) -> Step:
    """Return the compiled node that a built-in step's context is for."""
    return ctx._program.steps[ctx.node]


def is_compensation(ctx: Context) -> bool:
    """Say whether a context's step is the `compensate` of its node."""
    undoing = ctx._state.undoing
    return undoing is not None and not undoing.children


def fan_scope(ctx: Context) -> str:
    """Name the fan that a context deals with: its visit's, unless it is a compensation."""
    return ctx._scope(Phase.COMPENSATE if is_compensation(ctx) else Phase.RUN)


def visit_scope(node: str, visit: int, restarts: int, label: str) -> str:
    """Name one phase of one visit within its instance. Keys and markers are made from this."""
    scope = f"{node}:{visit}.{restarts}" if restarts else f"{node}:{visit}"
    return scope if label == Phase.RUN else f"{scope}:{label}"


def _encode(value: object, what: str) -> str:
    try:
        return payloads.encode(payloads.to_payload(value, what))
    except InvalidInput as error:
        raise unstorable(error) from None


def unstorable(error: InvalidInput) -> Fail:
    """Return the failure for a value that a handler gave and no retry could make storable."""
    too_large = isinstance(error, LimitExceeded)
    return Fail(
        FailureCode.PAYLOAD_TOO_LARGE if too_large else FailureCode.INVALID_OUTPUT, str(error)
    )


class _Logger(logging.LoggerAdapter[logging.Logger]):
    def process(self, msg: Any, kwargs: Any) -> tuple[Any, Any]:
        # The standard adapter drops the caller's own `extra`.
        return msg, kwargs | {"extra": {**(self.extra or {}), **(kwargs.get("extra") or {})}}
