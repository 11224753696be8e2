"""A context for calling one handler directly, with no engine and no need of a database."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, NoReturn

from durable import payloads
from durable.client.arguments import SubjectLike, check_subject
from durable.errors import ConfigurationError
from durable.graph.instants import parse_instant
from durable.graph.parsing import parse_graph
from durable.machine.program import compile_graph
from durable.machine.state import State, Work
from durable.payloads import Json
from durable.steps.app import App
from durable.steps.context import Context
from durable.store import scratch
from durable.store.starts import new_instance_id

if TYPE_CHECKING:
    from durable.client.client import Client


def context(
    *,
    input: object = None,
    vars: Mapping[str, object] | None = None,
    outputs: Mapping[str, object] | None = None,
    earlier_outputs: Mapping[str, Sequence[object]] | None = None,
    deps: Any = None,
    db: Any = None,
    recorded: Mapping[str, object] | None = None,
    checkpoint: object = None,
    instance_id: str | None = None,
    node: str = "step",
    visit: int = 1,
    attempt: int = 1,
    subject: SubjectLike | None = None,
    owner: str | None = None,
    started_by: str | None = None,
    on_behalf: bool = False,
    now: date | str | None = None,
    timezone: str = "UTC",
    app: App | None = None,
    client: "Client | None" = None,
) -> Context:
    """Return a `Context` to pass to a handler. Passing it again is like a retry of the visit.

    - `outputs` maps nodes to their latest output, and `earlier_outputs` to those before that.
    - `db` is what `once` lends: an asyncpg connection or pool, on which each `once` is a
      transaction, or any fake. With none, a `once` whose function uses its `db` is an error.
    - `recorded` maps the names of `once` effects that have already happened to their results.
    - `on_behalf` makes `started_by` the `actor`.

    The other arguments set the attribute of the same name.
    """
    visited = {name: list(values) for name, values in (earlier_outputs or {}).items()}
    for name, output in (outputs or {}).items():
        visited.setdefault(name, []).append(output)
    history = payloads.to_payload(visited, "outputs")
    document = {"nodes": [{"id": "start", "type": "trigger"}], "edges": []}
    program = compile_graph(parse_graph(document | {"settings": {"timezone": timezone}}))
    # Only the nodes' names are ever read.
    steps = dict.fromkeys([node, *history], program.steps["start"])
    state = State(
        instance_id=instance_id or new_instance_id(),
        input=payloads.to_payload(input, "input"),
        vars=payloads.to_payload(vars or {}, "vars"),
        outputs={name: values[-1] for name, values in history.items() if values},
        owner=payloads.check_id(owner, "owner"),
        subject=check_subject(subject),
        by=payloads.check_id(started_by, "started_by"),
        node=node,
        visits={node: visit},
        work=Work(attempt=attempt),
    )
    host = _LoneHost(
        app=app or App(),
        deps=deps,
        given_client=client,
        db=db,
        instant=datetime.now(UTC) if now is None else parse_instant(now, program.zone),
        history=history,
        results={name: _encoded(value, name) for name, value in (recorded or {}).items()},
        saved=None if checkpoint is None else _encoded(checkpoint, "checkpoint"),
    )
    return Context(host, replace(program, steps=steps, on_behalf=on_behalf), state)


@dataclass(slots=True)
class _LoneHost:
    """Remembers one phase of one visit, so it has no use for scopes."""

    app: App
    deps: Any
    given_client: "Client | None"
    db: Any
    instant: datetime
    history: dict[str, list[Json]]
    results: dict[str, str]
    saved: str | None

    @property
    def client(self) -> "Client":
        if self.given_client is None:
            raise ConfigurationError("The handler uses ctx.client. Pass context(client=...).")
        return self.given_client

    def now(self) -> datetime:
        return self.instant

    def checkpoint(self, scope: str) -> str | None:
        return self.saved

    async def progress(self, scope: str, value: str) -> None:
        self.saved = value

    async def once(self, scope: str, name: str, effect: Callable[[Any], Awaitable[str]]) -> str:
        if name not in self.results:
            async with scratch.lend(_NoDatabase(name) if self.db is None else self.db) as db:
                result = await effect(db)
            self.results[name] = result
        return self.results[name]

    async def recall(self, scope: str, name: str) -> str | None:
        return self.results.get(name)

    async def outputs(self, node: str) -> list[Json]:
        outputs: list[Json] = payloads.copy(self.history.get(node, []))
        return outputs


@dataclass(frozen=True, slots=True)
class _NoDatabase:
    _once: str

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_"):  # Such as a debugger's questions.
            raise AttributeError(attribute)
        raise ConfigurationError(
            f'once("{self._once}") uses db.{attribute}. Pass context(db=...), or skip the effect '
            f'with context(recorded={{"{self._once}": result}}).'
        )


def _encoded(value: object, what: str) -> str:
    return payloads.encode(payloads.to_payload(value, what))
