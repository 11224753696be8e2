"""The compiler: a validated graph becomes an immutable program of closures."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from zoneinfo import ZoneInfo

from durable.errors import ReplayMismatch
from durable.graph.builtins import LoopConfig
from durable.graph.durations import Duration
from durable.graph.escalations import Escalation
from durable.graph.inline import inline_graphs
from durable.graph.inputs import declared_names
from durable.graph.model import Concurrency, GraphSpec, Node
from durable.graph.retries import RetryPolicy
from durable.graph.scope import Scope
from durable.graph.values import compile_value, paths_in
from durable.machine.effort import Weight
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
class Task:
    """What attempts are made of: a step type, its config and its terms."""

    type: str
    config: Callable[[Scope], Json]
    retry: RetryPolicy | None = None
    timeout: Duration | None = None


@dataclass(frozen=True, slots=True)
class Compensation:
    """A compiled `compensate`."""

    task: Task
    on: frozenset[str]
    reads: frozenset[str]
    """The nodes whose outputs and errors it may read, its own included."""
    reads_vars: bool


@dataclass(frozen=True, slots=True)
class Step:
    """A compiled node. A pure one has `decide`; any other has a handler, which runs its `task`."""

    node: Node
    edges: Mapping[str, str]
    decide: Decide | None
    weight: Weight
    task: Task
    resets: tuple[str, ...]
    """The loops that count afresh after this node."""
    escalations: tuple[Level, ...]
    compensation: Compensation | None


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
    concurrency: Concurrency | None
    restarts: bool
    branch: tuple[str, ...]
    """The way here from the outermost graph."""
    inline: Mapping[str, "Program"]
    """The inline graphs, by `branch_name`."""

    def at(self, branch: tuple[str, ...]) -> "Program":
        """Return the inline graph at the end of a way that leads through this one."""
        program = self
        for name in branch[len(self.branch) :]:
            if name not in program.inline:
                raise ReplayMismatch(f'The instance runs the inline graph "{name}", which is gone.')
            program = program.inline[name]
        return program

    def graphs(self) -> Iterator["Program"]:
        """Yield this graph, then every graph inside it."""
        yield self
        for inner in self.inline.values():
            yield from inner.graphs()

    def configs(self) -> Iterator[tuple[str, Json]]:
        """Yield the type and the written config of each node and compensation in those graphs."""
        for program in self.graphs():
            for step in program.steps.values():
                yield step.node.type, step.node.config
                if undo := step.node.compensate:
                    yield undo.type, undo.config

    def complete_input(self, input: Json) -> Json:
        """Return an input in which a declared name with no value is null, not missing."""
        if self.declared_inputs and isinstance(input, dict | None):
            return dict.fromkeys(self.declared_inputs) | (input or {})
        return input


def branch_name(node: str, branch: str) -> str:
    """Name an inline graph within the graph around it. A map's `branch` is ""."""
    return f"{node}.{branch}" if branch else node


def compile_graph(graph: GraphSpec, branch: tuple[str, ...] = ()) -> Program:
    """Compile a graph that has passed validation."""
    trigger = next(node for node in graph.nodes if node.type == "trigger")
    edges: dict[str, dict[str, str]] = {node.id: {} for node in graph.nodes}
    for edge in graph.edges:
        edges[edge.source][edge.followed_on] = edge.target

    loops = {n.id: LoopConfig.model_validate(n.config) for n in graph.nodes if n.type == "loop"}
    resets: dict[str, list[str]] = {node.id: [] for node in graph.nodes}
    for loop, config in loops.items():
        for node_id in config.reset_on:
            resets.setdefault(node_id, []).append(loop)

    settings = graph.settings
    around = Surroundings(settings.zone, inner_loops(trigger.id, edges, loops))

    def compile_node(node: Node) -> Step:
        pure = PURE_STEPS.get(node.type)
        config = compile_value(None if pure else node.expanded_config)
        return Step(
            node=node,
            edges=MappingProxyType(edges[node.id]),
            weight=Weight.of(node.config if pure else None),
            decide=pure(node, around) if pure else None,
            task=Task(node.type, config, node.retry, node.timeout),
            resets=tuple(resets[node.id]),
            escalations=tuple(map(_compile_level, node.escalations)),
            compensation=_compile_compensation(node, edges[node.id]),
        )

    inline = {
        branch_name(node.id, name): inner
        for node in graph.nodes
        for name, inner in inline_graphs(node, settings).items()
    }
    return Program(
        trigger=trigger,
        steps=MappingProxyType({node.id: compile_node(node) for node in graph.nodes}),
        declared_inputs=declared_names(trigger.config),
        zone=settings.zone,
        calendar=settings.calendar,
        restarts=any(node.type == "end" and "restart" in node.config for node in graph.nodes),
        on_behalf=settings.actor == "on_behalf_of",
        max_steps=settings.limits.max_steps,
        retry=settings.retry,
        timeout=settings.timeout,
        concurrency=settings.concurrency,
        branch=branch,
        inline={name: compile_graph(inner, (*branch, name)) for name, inner in inline.items()},
    )


def _compile_compensation(node: Node, outcomes: Collection[str]) -> Compensation | None:
    if (spec := node.compensate) is None:
        return None
    paths = list(paths_in(spec.expanded_config))
    return Compensation(
        Task(spec.type, compile_value(spec.expanded_config), spec.retry, spec.timeout),
        on=frozenset(outcomes) - {"error"} if spec.on is None else frozenset(spec.on),
        reads=frozenset([node.id, *(path.keys[0] for path in paths if path.root == "steps")]),
        reads_vars=any(path.root == "vars" for path in paths),
    )


def _compile_level(level: Escalation) -> Level:
    actions = tuple(
        (action.type, compile_value(action.expanded_config)) for action in level.actions
    )
    return Level(compile_value({"relative": level.after}), actions)
