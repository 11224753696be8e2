"""What the checks share: a graph, its step types, and what can run before what."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from pydantic import ValidationError

from durable.graph import traversal
from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.builtins.fans import children_of
from durable.graph.calendars import BUILT_IN_CALENDAR
from durable.graph.inputs import known_input
from durable.graph.model import Edge, Node
from durable.graph.parsing import Salvage
from durable.graph.report import Report
from durable.graph.schemas import Known, record
from durable.graph.shapes import HostShape, StepShape
from durable.graph.triggers import ManualTrigger
from durable.graph.wording import show

_TEXT = {"type": "string"}
_TRIGGER_DATA = {
    "event": record(event=_TEXT, payload=True),
    "schedule": record(slot=_TEXT, timezone=_TEXT, at=_TEXT),
    "webhook": record(payload=True),
}


class Survey:
    """One graph under validation. Where it is too broken to tell, answers favour the graph.

    An inline graph has a `given_input`: what is certain about the input that its parent passes.
    """

    def __init__(
        self,
        graph: Salvage,
        shapes: Mapping[str, StepShape],
        report: Report,
        host: HostShape,
        subject_type: str | None,
        given_input: Known | None = None,
    ) -> None:
        self.graph = graph
        self.shapes = shapes
        self.report = report
        self.host = host
        self.subject_type = subject_type
        self.given_input = given_input
        self.subject = None if subject_type is None else host.subjects.get(subject_type)
        nodes = graph.nodes
        self.triggers = [node for node in nodes.values() if node.type == "trigger"]
        # Any of these may be a built-in step with its type misspelt.
        self.unidentified = {
            name
            for name, node in nodes.items()
            if node.type not in BUILT_INS and "." not in node.type
        }
        self.outgoing: dict[str, list[Edge]] = {name: [] for name in nodes}
        self.links: dict[str, list[str]] = {name: [] for name in nodes}
        for edge in graph.edges.values():
            if edge.source in nodes:
                self.outgoing[edge.source].append(edge)
                if edge.target in nodes:
                    self.links[edge.source].append(edge.target)
        self.reachable = set(
            traversal.reach([node.id for node in self.triggers], self.links, set())
        )
        self._numbers = {name: number for number, name in enumerate(nodes)}
        self._outputs: dict[str, Known] = {}

    @cached_property
    def input(self) -> Known:
        """What is certain about the instance's input."""
        if len(self.triggers) != 1:
            return Known()
        config = {
            key: value
            for key, value in self.triggers[0].config.items()
            if key in ("inputs", "schema")
        }
        if self.given_input and not any(config.values()):
            return self.given_input
        try:
            ManualTrigger.model_validate(config)
        except ValidationError:
            return Known()
        return known_input(config)

    @cached_property
    def trigger(self) -> Known:
        """What is certain about the trigger's data."""
        kind = self.triggers[0].config.get("trigger") if len(self.triggers) == 1 else None
        return _TRIGGER_DATA.get(str(kind), Known())

    @cached_property
    def records(self) -> dict[str, Known]:
        """What is certain about the fields of the "subject" and the "owner"."""
        return {
            "subject": Known.of_record(self.subject.fields if self.subject else None),
            "owner": Known.of_record(self.host.owner),
        }

    def check_calendar(self, name: str | None, node: str | None, at: Iterable[str | int]) -> None:
        """Report a calendar that is not registered."""
        known = {BUILT_IN_CALENDAR, *self.host.calendars}
        if name is not None and name not in known:
            hint = self.report.suggest(name, known) or " Register it with app.calendar."
            message = f"there is no calendar {show(name)}.{hint}"
            self.report.add("unknown_calendar", node, at, message)

    @cached_property
    def setters(self) -> dict[str, list[str]]:
        """The `set` nodes that write each variable."""
        setters = defaultdict(list)
        for node in self.graph.nodes.values():
            for name in node.config if node.type == "set" else ():
                setters[name].append(node.id)
        return dict(setters)

    def output(self, node: Node) -> Known:
        """Return what is certain about a node's output."""
        if node.type == "trigger":
            return record(input=True, trigger=True)
        if node.type == "parallel" and (branches := children_of(node.type, node.config)):
            winner = {} if node.config.get("join", "all") == "all" else {"winner": _TEXT}
            return record(results=record(**dict.fromkeys(branches, True)).schema, **winner)
        if node.type in BUILT_INS:
            return BUILT_INS[node.type].output
        if node.type not in self._outputs:
            shape = self.shapes.get(node.type)
            self._outputs[node.type] = Known.of(shape.output if shape else None, "serialization")
        return self._outputs[node.type]

    def can_precede(self, earlier: str, later: str, *, failing: bool) -> bool:
        """Whether `earlier` can have completed, or with `failing` failed, when `later` starts."""
        return self._any_before(self._bit(earlier, failing), later)

    def can_be_set(self, variable: str, later: str) -> bool:
        """Whether a variable can have been written when `later` starts."""
        if self.unidentified or not self.graph.whole:
            return True
        bits = self._setter_bits.get(variable, 0)
        return bool(bits) and self._any_before(bits, later)

    def _any_before(self, bits: int, later: str) -> bool:
        if not self.graph.whole or later not in self.reachable:
            return True
        return bool(bits & self._before[later] or bits & self._unreachable_bits)

    def _bit(self, node: str, failing: bool) -> int:
        """A set of visits is an integer, with two bits for each node: completed, and failed."""
        return 1 << (2 * self._numbers[node] + failing)

    @cached_property
    def _setter_bits(self) -> dict[str, int]:
        return {
            name: sum(self._bit(node, False) for node in nodes)
            for name, nodes in self.setters.items()
        }

    @cached_property
    def _unreachable_bits(self) -> int:
        stranded = self.links.keys() - self.reachable
        return sum(self._bit(node, False) | self._bit(node, True) for node in stranded)

    @cached_property
    def _before(self) -> dict[str, int]:
        return traversal.gather(
            {
                source: [
                    (edge.target, self._bit(source, edge.outcome == "error"))
                    for edge in edges
                    if edge.target in self.links
                ]
                for source, edges in self.outgoing.items()
            }
        )
