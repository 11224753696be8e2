"""The part of `Graph` that holds its settings and data, and steers between its steps."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Literal, TypeVar

from durable.graph.builder.expressions import (
    Condition,
    DurationValue,
    Expression,
    Now,
    Reference,
    condition_json,
    refuse,
    value_json,
)
from durable.graph.builder.flow import Flow
from durable.graph.builder.formats import ReferenceFormatter
from durable.graph.builder.nodes import Choice, Loop, Node, RetryKeys
from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.retries import RetryPolicy
from durable.payloads import Json

N = TypeVar("N", bound=Node)


class Outline:
    """The part of `Graph` that is not about any step with effects."""

    def __init__(
        self,
        *,
        timezone: str | None = None,
        calendar: str | None = None,
        actor: Literal["system", "on_behalf_of"] | None = None,
        retry: RetryKeys | RetryPolicy | None = None,
        timeout: DurationValue | None = None,
        max_steps: int | None = None,
    ) -> None:
        self.input = Reference(self, "input")
        self.trigger = Reference(self, "trigger")
        """The trigger's data, and in a wait's `where` the event's payload."""
        self.vars = Reference(self, "vars")
        self.subject = Reference(self, "subject")
        self.owner = Reference(self, "owner")
        self.instance_id = Reference(self, "instance.id")
        self.now = Now(self, "now")
        self.steps = Reference(self, "steps")
        """For a node that is added later, by its id: `g.steps.review.output`."""
        self._flow = Flow(self)
        self._settings = self._values(
            actor=actor,
            timezone=timezone,
            calendar=calendar,
            retry=retry.model_dump(exclude_unset=True) if isinstance(retry, RetryPolicy) else retry,
            timeout=timeout,
            limits=None if max_steps is None else {"max_steps": max_steps},
        )

    def to_json(self) -> dict[str, Json]:
        """Return the graph as a new JSON document. `publish` and `validate` check it fully."""
        settings = {"settings": self._settings} if self._settings else {}
        document: dict[str, Json] = _expanded(settings | self._flow.to_json())
        return document

    def limit_concurrency(
        self,
        max: int = 1,
        *,
        key: object = None,
        on_conflict: Literal["queue", "skip", "replace"] | None = None,
    ) -> None:
        """Allow at most `max` live instances for each `key`, such as `g.subject.id`."""
        self._settings["concurrency"] = self._values(key=key, max=max, on_conflict=on_conflict)

    def format(self, template: str, /, *args: object, **named: object) -> Expression:
        """Return text that is filled in as by `str.format`, when its step runs."""
        return Expression(self, {"format": ReferenceFormatter(self).write(template, args, named)})

    def set(self, /, **variables: object) -> Node:
        """Write variables, which later steps read as `g.vars.name`."""
        config = {name: value_json(value, self) for name, value in variables.items()}
        return self._add("set", config, "_".join(["set", *list(variables)[:1]]))

    def when(self, condition: Condition) -> Choice:
        """Open a block of steps that run only if a condition holds."""
        config = {"when": condition_json(condition, self)}
        field = config["when"].get("field")
        wish = f"if_{field.rpartition('.')[2]}" if field else "condition"
        return self._add_as(Choice, "condition", config, wish)

    def otherwise(self) -> AbstractContextManager[None]:
        """Open the block of steps that run if the `when` just before does not hold."""
        if self._flow.just_chosen is None:
            refuse("otherwise() comes straight after a `with g.when(...)` block.")
        return self._flow.just_chosen.on("false")

    def branch(self, cases: Mapping[str, Condition], *, default: str = "default") -> Node:
        """Choose the first outcome whose condition holds, or else `default`."""
        written = [{"outcome": name, "when": condition_json(c, self)} for name, c in cases.items()]
        return self._add("branch", {"cases": written, "default": default})

    def loop(self, max: int, *, reset_on: Sequence[Node | str] = ()) -> Loop:
        """Open a block that repeats up to `max` times. Its `output.iteration` counts from 1."""
        nodes = [reset_on] if isinstance(reset_on, str | Node) else reset_on
        resets = [node if isinstance(node, str) else self._id_of(node) for node in nodes]
        return self._add_as(Loop, "loop", self._values(max=max, reset_on=resets or None), "loop")

    def goto(self, target: Node | str) -> None:
        """Go on at an earlier node, or at the one that is `named` so."""
        if self._flow.set_aside is not None or not self._flow.loose:
            refuse("goto() follows a step of the flow, and no path leads here.")
        self._flow.lead_to(target if isinstance(target, str) else self._id_of(target))

    def end(self, output: object = None, *, reason: object = None) -> Node:
        """Complete the instance with a result. A graph that runs out of steps ends with none."""
        return self._add("end", self._values(reason=reason, output=output), "done")

    def fail(self, reason: object = None, *, output: object = None) -> Node:
        """Fail the instance, with the code `ended_by_graph`."""
        config = self._values(status="failed", reason=reason, output=output)
        return self._add("end", config, "failed")

    def restart(self, input: object = None) -> Node:
        """Start over under the same id, on the current version, with a fresh history."""
        return self._add("end", {"restart": self._values(input=input)}, "restart")

    def _add(self, type: str, config: Json, wish: str | None = None) -> Node:
        return self._add_as(Node, type, config, wish or type)

    def _add_as(
        self,
        kind: type[N],
        step_type: str,
        config: Json,
        wish: str,
        outcomes: Sequence[str] | None = None,
    ) -> N:
        if step_type != "trigger" and not self._flow.nodes:
            self._add("trigger", {"trigger": "manual"}, "start")
        built_in = BUILT_INS.get(step_type)
        node = kind(
            self._flow,
            self._flow.free_id(wish),
            {"type": step_type} | ({"config": config} if config else {}),
            built_in.outcomes(config) if built_in else outcomes,
            built_in.optional(config) if built_in else (),
        )
        self._flow.add(node)
        return node

    def _values(self, **values: object) -> dict[str, Json]:
        """Write the arguments that were given."""
        return {key: value_json(value, self) for key, value in given(**values).items()}

    def _condition(self, condition: Condition | None) -> Json:
        return None if condition is None else condition_json(condition, self)

    def _id_of(self, node: Node) -> str:
        if not isinstance(node, Node) or node._flow is not self._flow:
            refuse(f"{node!r:.60} is no node of this graph. Pass what adding the step returned.")
        return node.id


def given(**keys: Json) -> dict[str, Json]:
    """Leave out the keys that are None."""
    return {key: value for key, value in keys.items() if value is not None}


def _expanded(value: Json) -> Json:
    """Copy a document, writing out the child graphs in it."""
    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item) for item in value]
    return value.to_json() if isinstance(value, Outline) else value
