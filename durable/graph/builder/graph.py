"""`Graph`: a method for each step that does something or waits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack

from pydantic import BaseModel

from durable.graph.builder.expressions import (
    Condition,
    DurationValue,
    Expression,
    Reference,
    path_of,
    refuse,
    value_json,
)
from durable.graph.builder.nodes import Node
from durable.graph.builder.outline import given
from durable.graph.builder.parties import Parties, Party, User, parties_json, user_json
from durable.graph.builder.triggers import Triggers
from durable.payloads import Json

if TYPE_CHECKING:
    from durable.steps.step_types import StepType

Text: TypeAlias = str | Expression
Instant: TypeAlias = date | Text
Amount: TypeAlias = int | float | Decimal | Expression
Rule: TypeAlias = Literal["any", "unanimous", "quorum", "weighted"] | Expression


class Address(TypedDict, total=False):
    """Which events of a name a wait takes. `since` may be a node, or "wait" for new ones only."""

    correlation: object
    match: Literal["subject", "any"]
    where: Condition
    since: Node | DurationValue


@dataclass(frozen=True, slots=True)
class Piece:
    """A listener, a stage or a child, as written."""

    json: dict[str, Json]


class Graph(Triggers):
    """A graph written in Python. Each step follows the one before, and `with` blocks branch.

        g = Graph()
        charged = g.step(charge, amount=g.input.amount)
        with charged.on("declined"):
            g.fail("The card was declined.")
        g.end({"entry": charged.output.entry})

    Pass it wherever a graph is taken. The arguments are its settings.
    """

    def step(
        self,
        step_type: "StepType[..., Any] | str",
        config: Mapping[str, object] | BaseModel | Reference | None = None,
        /,
        **keys: object,
    ) -> Node:
        """Run a function that `@app.step` registered, or the step type with this key.

        Its config is the keyword arguments, or one value such as `g.input`.
        """
        key = step_type if isinstance(step_type, str) else getattr(step_type, "key", None)
        if not isinstance(key, str):
            refuse(f"{step_type!r:.60} is no step type. Decorate the function with @app.step.")
        if config is not None and keys:
            refuse("give a config as keyword arguments or as one value, not as both.")
        outcomes = None if isinstance(step_type, str) else step_type.options.outcomes
        written = value_json(keys if config is None else config, self)
        wish = key.rpartition(".")[2]
        return self._add_as(Node, key, written, wish, None if callable(outcomes) else outcomes)

    def delay(
        self,
        duration: DurationValue | None = None,
        *,
        until: Instant | None = None,
        offset: DurationValue | None = None,
    ) -> Node:
        """Sleep for a duration, or `until` an instant that a signed `offset` moves."""
        config = self._values(**{"for": duration}, until=until, offset=offset)
        if isinstance(until, Reference):
            config["until_field"] = config.pop("until")["ref"]
        return self._add("delay", config)

    def wait(
        self,
        event: Text,
        *,
        timeout: DurationValue | None = None,
        until: Instant | None = None,
        **address: Unpack[Address],
    ) -> Node:
        """Wait for an event. The outcomes are "received" and, with a deadline, "timed_out"."""
        config = self.event(event, **address).json | self._values(timeout=timeout, until=until)
        return self._add("wait", config, event if isinstance(event, str) else None)

    def wait_any(
        self,
        events: Mapping[str, str | Piece],
        *,
        timeout: DurationValue | None = None,
        until: Instant | None = None,
    ) -> Node:
        """Wait for the first of several events: by outcome, each a name or a `g.event(...)`."""
        listeners = {
            outcome: (event if isinstance(event, Piece) else self.event(event)).json
            for outcome, event in events.items()
        }
        return self._add("wait", {"events": listeners} | self._values(timeout=timeout, until=until))

    def event(self, name: Text, **address: Unpack[Address]) -> Piece:
        """Describe one of the events of `wait_any`."""
        keys: dict[str, Any] = dict(address)
        if isinstance(since := keys.get("since"), Node):
            keys["since"] = {"node": self._id_of(since)}
        where = self._condition(keys.pop("where", None))
        return Piece(self._values(event=name, **keys) | given(where=where))

    def wait_until(
        self,
        condition: Condition,
        *,
        poll: DurationValue | None = None,
        timeout: DurationValue | None = None,
        until: Instant | None = None,
    ) -> Node:
        """Wait for a condition. The outcomes are "met" and, with a deadline, "timed_out"."""
        deadline = self._values(poll=poll, timeout=timeout, until=until)
        return self._add("wait", {"condition": self._condition(condition)} | deadline)

    def set_field(self, field: Reference, value: object) -> Node:
        """Write a field of the subject, such as `g.subject.state`."""
        config = {"field": path_of(field, self), "value": value_json(value, self)}
        return self._add("set_field", config, f"set_{config['field'].rpartition('.')[2]}")

    def transition(
        self, transition: Text, *, lifecycle: str | None = None, reason: Text | None = None
    ) -> Node:
        """Move the subject through a lifecycle. Without a block, "denied" fails the instance."""
        config = self._values(transition=transition, lifecycle=lifecycle, reason=reason)
        return self._add("transition", config, transition if isinstance(transition, str) else None)

    def notify(self, notification: Text, recipients: Parties, data: object = None) -> Node:
        """Send a notification through the application's notifier."""
        config = self._values(notification=notification, data=data)
        return self._add("notify", config | {"recipients": parties_json(recipients, self)})

    def webhook(self, endpoint: str, event: str, payload: object = None) -> Node:
        """Send a signed request to an endpoint that the application registered."""
        return self._add("webhook", self._values(endpoint=endpoint, event=event, payload=payload))

    def approval(
        self,
        approvers: Parties | None = None,
        *,
        rule: Rule | None = None,
        quorum: Amount | None = None,
        stages: Sequence[Piece] | None = None,
        exclude: Parties | None = None,
        expires_in: DurationValue | None = None,
        continue_on_rejection: bool | None = None,
        title: Text | None = None,
        data: object = None,
    ) -> Node:
        """Ask `approvers`, or each `g.stage(...)` in turn.

        The outcomes are "approved", "rejected", "cancelled" and, with `expires_in`, "expired".
        """
        people = given(
            approvers=parties_json(approvers, self),
            stages=stages and [stage.json for stage in stages],
            exclude=parties_json(exclude, self),
        )
        terms = self._values(
            rule=rule,
            quorum=quorum,
            expires_in=expires_in,
            continue_on_rejection=continue_on_rejection,
            title=title,
            data=data,
        )
        return self._add("approval", people | terms)

    def stage(
        self,
        name: str,
        approvers: Parties,
        *,
        rule: Rule | None = None,
        quorum: Amount | None = None,
    ) -> Piece:
        """Describe one round of an approval."""
        terms = self._values(name=name, rule=rule, quorum=quorum)
        return Piece(terms | {"approvers": parties_json(approvers, self)})

    def reassign(self, to: Parties) -> None:
        """Inside `escalate`, hand the waiting step to other parties."""
        if self._flow.set_aside is None:
            refuse("reassign() belongs inside a `with node.escalate(...)` block.")
        self._add("reassign", {"to": parties_json(to, self)})

    def user(self, id: User, *, weight: Amount | None = None) -> Party:
        """A user, or those at a reference. With no `weight`, the bare id or reference will do."""
        return Party(user_json(id, self) | self._values(weight=weight))

    def role(self, role: Text, *, weight: Amount | None = None) -> Party:
        """Those who hold a role in the directory."""
        return Party(self._values(kind="role", role=role, weight=weight))

    def triggered_by(self, *, weight: Amount | None = None) -> Party:
        """The user who started the instance."""
        return Party(self._values(kind="triggered_by", weight=weight))

    def start_workflow(
        self,
        definition: str,
        input: object = None,
        *,
        subject: Literal["same"] | Reference | EllipsisType | None = ...,
        wait: bool = False,
    ) -> Node:
        """Start another definition. With `wait`, the outcomes are "completed" and "failed".

        `subject` is "same", a reference to an id, or None. Left out, it is the same if that fits.
        """
        config = self._values(definition=definition, input=input, wait=wait or None)
        if isinstance(subject, Reference):
            config["subject"] = {"field": path_of(subject, self)}
        elif subject is not ...:
            config["subject"] = value_json(subject, self)
        return self._add("start_workflow", config, f"start_{definition}")

    def parallel(
        self,
        branches: Mapping[str, "Graph | str | Piece"],
        *,
        join: Literal["all", "any"] | None = None,
    ) -> Node:
        """Run branches at once: by name, each a graph, a definition's key or a `g.child(...)`."""
        written = {
            name: (branch if isinstance(branch, Piece) else self.child(branch)).json
            for name, branch in branches.items()
        }
        return self._add("parallel", {"branches": written} | self._values(join=join))

    def map(
        self,
        child: "Graph | str",
        items: Sequence[object] | Expression,
        *,
        input: Mapping[str, object] | Expression | None = None,
        concurrency: int | Expression | None = None,
        batch: int | Expression | None = None,
        on_error: Literal["fail", "collect"] | None = None,
        results: bool | None = None,
    ) -> Node:
        """Run a graph or a definition for each item, which it reads as `input.item`."""
        config = self._values(
            items=items, concurrency=concurrency, batch=batch, on_error=on_error, results=results
        )
        return self._add("map", config | self.child(child, input).json)

    def child(self, child: "Graph | str", input: object = None) -> Piece:
        """Describe a branch of `parallel` that has an input."""
        if child is self or not isinstance(child, Graph | str):
            refuse(f"a child is another Graph, or a definition's key, not {child!r:.60}.")
        key = "definition" if isinstance(child, str) else "graph"
        return Piece({key: child} | self._values(input=input))
