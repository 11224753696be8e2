"""What adding a step returns: its output, its options and its blocks."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Self, TypeAlias, TypedDict, Unpack

from durable.errors import did_you_mean
from durable.graph.builder.expressions import (
    DurationValue,
    HasOutput,
    Reference,
    literal_json,
    refuse,
    value_json,
)
from durable.graph.wording import listed, show
from durable.payloads import Json

if TYPE_CHECKING:
    from durable.graph.builder.flow import Flow

Exit: TypeAlias = "tuple[Node, str | None]"
"""A node's outcome. None is the one that no block takes."""

FixedDuration: TypeAlias = timedelta | float | str


class RetryKeys(TypedDict, total=False):
    """The keys of a retry policy."""

    max_attempts: int | None
    give_up_after: FixedDuration
    backoff: Sequence[FixedDuration]


class Node(HasOutput):
    """One step of a graph. `outcomes` is None where only publishing can tell them."""

    def __init__(
        self,
        flow: "Flow",
        id: str,
        keys: dict[str, Json],
        outcomes: Sequence[str] | None,
        optional: Collection[str],
    ) -> None:
        self._flow = flow
        self._id = id
        self._keys = keys
        self._outcomes = outcomes
        self._optional = optional
        self._taken: set[str] = set()
        self._mentioned = False

    def __repr__(self) -> str:
        return f"<node {self._id}>"

    @property
    def id(self) -> str:
        """Its id, which is made from its step type unless it is `named`."""
        if self._flow.nodes.get(self._id) is not self:
            refuse("a compensation or an escalation's action has no id, output or edges.")
        self._mentioned = True
        return self._id

    @property
    def output(self) -> Reference:
        """The output of its latest completed visit."""
        return Reference(self._flow.graph, f"steps.{self.id}.output")

    @property
    def error(self) -> Reference:
        """Its `code`, `message` and `details`, inside `on("error")`."""
        return Reference(self._flow.graph, f"steps.{self.id}.error")

    def named(self, id: str) -> Self:
        """Choose its id, which then stays the same however the graph around it changes."""
        if self._mentioned:
            refuse("name a node as you add it, before anything refers to it.", self._id)
        if self._flow.nodes.get(id, self) is not self:
            refuse("another node has this id. Rename one of them.", id, "duplicate_node")
        self._flow.nodes[id] = self._flow.nodes.pop(self.id)
        self._id = id
        return self

    def retry(self, **policy: Unpack[RetryKeys]) -> Self:
        """Set how its failed attempts are retried."""
        return self._with("retry", value_json(policy, None))

    def timeout(self, duration: FixedDuration) -> Self:
        """Limit how long one attempt may run. Time spent waiting does not count."""
        return self._with("timeout", value_json(duration, None))

    def settle(self) -> Self:
        """Once it completes, no earlier visit is ever compensated."""
        return self._with("settle", True)

    def ui(self, **data: object) -> Self:
        """Keep data for a visual editor, which the engine never reads."""
        return self._with("ui", literal_json(data))

    def on(self, outcome: str, *more: str) -> AbstractContextManager[None]:
        """Open a block of the steps that follow these outcomes, or "error".

        Unless the block ends the instance or goes elsewhere, the steps after it come next.
        """
        outcomes = (outcome, *more)
        for name in outcomes:
            if self._outcomes is not None and name not in (*self._outcomes, "error"):
                hint = (
                    did_you_mean(str(name), self._outcomes) or f" It has {listed(self._outcomes)}."
                )
                refuse(f"it has no outcome {show(name)}.{hint}", self.id, "unknown_outcome")
            if name in self._taken:
                refuse(f"the outcome {show(name)} has two blocks.", self.id, "duplicate_outcome")
            self._taken.add(name)
        return self._flow.opening(self, self._flow.block([(self, name) for name in outcomes]))

    def compensate(self, *on: str) -> AbstractContextManager[None]:
        """Open a block of the one step that undoes this one, after the outcomes `on`."""

        @contextmanager
        def block() -> Iterator[None]:
            with self._flow.aside() as steps:
                yield
            if len(steps) != 1 or "compensate" in self._keys:
                refuse("a node is compensated by exactly one step.", self.id)
            self._with("compensate", steps[0] | ({"on": list(on)} if on else {}))

        return self._flow.opening(self, block())

    def escalate(self, after: DurationValue) -> AbstractContextManager[None]:
        """Open a block of `notify`, `reassign` and `start_workflow` actions, for a long wait.

        The first level counts from the start of the visit, and each later one from the one before.
        """

        @contextmanager
        def block() -> Iterator[None]:
            with self._flow.aside() as steps:
                yield
            actions = [step.pop("config", {}) | step for step in steps]
            level = {"after": value_json(after, self._flow.graph), "actions": actions}
            self._keys.setdefault("escalations", []).append(level)

        return self._flow.opening(self, block())

    def _with(self, key: str, value: Json) -> Self:
        self._keys[key] = value
        return self

    def _resolve(self, outcome: str | None) -> str | None:
        """Return the outcome of an exit, or None if the blocks have taken them all."""
        if outcome is not None:
            return outcome
        if self._outcomes is None:
            return None if self._taken - {"error"} else "next"
        aside = {*self._taken, *self._optional}
        left = [name for name in dict.fromkeys(self._outcomes) if name not in aside]
        if len(left) > 1:
            message = (
                f"only one outcome can go straight on, but {listed(left)} are left. "
                f"Give the others blocks, as in `with node.on({show(left[-1])}):`."
            )
            refuse(message, self._id, "missing_outcome")
        return left[0] if left else None


class Choice(Node):
    """A condition. Its `with` block holds the steps that follow "true"."""

    def __enter__(self) -> Self:
        self._block = self.on("true")
        self._block.__enter__()
        return self

    def __exit__(self, *error: Json) -> None:
        self._block.__exit__(*error)
        self._flow.just_chosen = self


class Loop(Node):
    """A loop. Its `with` block is repeated, and the steps after that follow "exhausted"."""

    def __enter__(self) -> Self:
        self._leaving: list[Exit] | None = []
        self._block = self.on("continue")
        self._block.__enter__()
        return self

    def __exit__(self, *error: Json) -> None:
        self._flow.lead_to(self)
        self._flow.loose, self._leaving = self._leaving or [], None
        self._block.__exit__(*error)

    def leave(self) -> None:
        """Go on after the loop's block, as `break` does."""
        if (leaving := getattr(self, "_leaving", None)) is None:
            refuse("leave() belongs inside the loop's `with` block.", self.id)
        leaving += self._flow.take_loose()
