"""The compiler: a validated graph becomes an immutable program of closures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from zoneinfo import ZoneInfo

from durable.graph.builtins import LoopConfig, config_template
from durable.graph.durations import Duration
from durable.graph.escalations import Escalation
from durable.graph.inputs import declared_names
from durable.graph.model import GraphSpec, Node
from durable.graph.retries import RetryPolicy
from durable.graph.scope import Scope
from durable.graph.values import compile_value
from durable.machine.loops import inner_loops
from durable.machine.pure_steps import PURE_STEPS, Decide, Surroundings
from durable.payloads import Json


@dataclass(frozen=True, slots=True)
class Level:
    """A compiled escalation. Each action is a type and its config."""

    due_at: Callable[[Scope], Json]
    """Counts from the scope's `now`."""
    actions: tuple[tuple[str, Callable[[Scope], Json]], ...]


@dataclass(frozen=True, slots=True)
class Step:
    """A compiled node. A pure one has `decide`; any other has a handler, which gets `config`."""

    node: Node
    edges: Mapping[str, str]
    decide: Decide | None
    config: Callable[[Scope], Json]
    resets: tuple[str, ...]
    """The loops that count afresh after this node."""
    escalations: tuple[Level, ...]


@dataclass(frozen=True, slots=True)
class Program:
    """A compiled graph. It needs no catalogue, so a history replays without the application."""

    trigger: Node
    steps: Mapping[str, Step]
    declared_inputs: tuple[str, ...]
    zone: ZoneInfo
    calendar: str | None
    on_behalf: bool
    max_steps: int
    retry: RetryPolicy | None
    timeout: Duration | None

    def complete_input(self, input: Json) -> Json:
        """Return an input in which a declared name with no value is null, not missing."""
        if self.declared_inputs and isinstance(input, dict | None):
            return dict.fromkeys(self.declared_inputs) | (input or {})
        return input


def compile_graph(graph: GraphSpec) -> Program:
    """Compile a graph that has passed validation."""
    trigger = next(node for node in graph.nodes if node.type == "trigger")
    edges: dict[str, dict[str, str]] = {node.id: {} for node in graph.nodes}
    for edge in graph.edges:
        edges[edge.source][edge.outcome or "next"] = edge.target

    loops = {n.id: LoopConfig.model_validate(n.config) for n in graph.nodes if n.type == "loop"}
    resets: dict[str, list[str]] = {node.id: [] for node in graph.nodes}
    for loop, config in loops.items():
        for node_id in config.reset_on:
            resets.setdefault(node_id, []).append(loop)

    settings = graph.settings
    around = Surroundings(settings.zone, inner_loops(trigger.id, edges, loops))

    def compile_node(node: Node) -> Step:
        pure = PURE_STEPS.get(node.type)
        return Step(
            node=node,
            edges=MappingProxyType(edges[node.id]),
            decide=pure(node, around) if pure else None,
            config=compile_value(None if pure else config_template(node)),
            resets=tuple(resets[node.id]),
            escalations=tuple(map(_compile_level, node.escalations)),
        )

    return Program(
        trigger=trigger,
        steps=MappingProxyType({node.id: compile_node(node) for node in graph.nodes}),
        declared_inputs=declared_names(trigger.config),
        zone=settings.zone,
        calendar=settings.calendar,
        on_behalf=settings.actor == "on_behalf_of",
        max_steps=settings.limits.max_steps,
        retry=settings.retry,
        timeout=settings.timeout,
    )


def _compile_level(level: Escalation) -> Level:
    actions = tuple((action.type, compile_value(action.template)) for action in level.actions)
    return Level(compile_value({"relative": level.after}), actions)
