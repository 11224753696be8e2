"""The graphs of a dry run: the caller's, those inside it, and the definitions that they start."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from durable.errors import Finding, InvalidGraph, UnknownDefinition
from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.builtins.fans import children_of
from durable.graph.inputs import compile_inputs
from durable.graph.parsing import parse_graph
from durable.graph.validation import validate_graph
from durable.machine.program import Program, Step, branch_name, compile_graph
from durable.payloads import Json
from durable.runtime.programs import Compiled
from durable.steps.app import App

# With no app, these say only that it is missing. Not so a calendar: the times would be wrong.
_ABOUT_THE_APP = {"unknown_node_type", "adapter_missing", "unknown_subject_type", "unknown_field"}
_ANY_SUBJECT = "subject"


class Source(NamedTuple):
    """A graph as it was given. A `bare` one came with no word of its subject type."""

    graph: Json
    subject_type: str | None
    bare: bool = False
    file: str | None = None


Lookup: TypeAlias = Callable[[str], Source | None]
"""Finds a definition by its key. None means that nobody knows, and it may raise if it is gone."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """One graph to walk: a version's own, or one inside it."""

    version: Compiled
    program: Program
    bare: bool = False

    def holder(self, node: str) -> str:
        """Name a node among those of all graphs, whichever way an instance came to it."""
        return f"{self.version.id}/{'.'.join([*self.program.branch, node])}"

    @cached_property
    def check_input(self) -> Callable[[Json], None]:
        """Raises `InvalidInput` unless its argument is what the trigger declares."""
        return compile_inputs(self.program.trigger.config)


class Child(NamedTuple):
    """What a node says of a child, as written, and the child's graph if that is known."""

    spec: dict[str, Json]
    sheet: Sheet | None


class Library:
    """Validates and compiles each graph once, when it is first needed."""

    def __init__(self, source: Source, app: App | None, lookup: Lookup, *, about: bool) -> None:
        """With `about`, a bare graph is about a subject even if it reads none of its fields."""
        self.app = app or App()
        self.shapes = self.app.shapes()
        self._has_app = app is not None
        self._lookup = lookup
        self._definitions: dict[str, Sheet | None] = {}
        self._inline: dict[str, Sheet] = {}
        self._subject_types = list(self.app.registry.subjects) or [_ANY_SUBJECT]
        self.root = self._load("", source, about=about)
        if subject_type := self.root.version.subject_type:
            self._subject_types = list(dict.fromkeys([subject_type, *self._subject_types]))

    def definition(self, key: str) -> Sheet | None:
        """Return a definition, or None if it is not known. Raises `UnknownDefinition` if gone."""
        if key not in self._definitions:
            source = self._lookup(key)
            self._definitions[key] = source and self._load(key, source, about=False)
        return self._definitions[key]

    def inline(self, sheet: Sheet, name: str) -> Sheet:
        """Return an inline graph by its `branch_name`."""
        if (holder := sheet.holder(name)) not in self._inline:
            self._inline[holder] = Sheet(sheet.version, sheet.program.inline[name])
        return self._inline[holder]

    def children(self, sheet: Sheet, step: Step) -> dict[str, Child]:
        """Return the children that a node waits for, by branch. Only a parallel's have names."""
        node, found = step.node, {}
        waits = node.type == "start_workflow" and node.config.get("wait")
        specs = {"": node.config} if waits else children_of(node.type, node.config)
        for name, spec in specs.items():
            inner = None
            if "graph" in spec:
                inner = self.inline(sheet, branch_name(node.id, name))
            else:
                with suppress(UnknownDefinition):  # The step says so, if the walk gets there.
                    inner = self.definition(spec["definition"])
            found[name] = Child(spec, inner)
        return found

    def sheets(self) -> list[Sheet]:
        """List every graph that can be walked, the caller's first."""
        found, seen = [self.root], {self.root}
        for sheet in found:
            for step in sheet.program.steps.values():
                for _, inner in self.children(sheet, step).values():
                    if inner and inner not in seen:
                        seen.add(inner)
                        found.append(inner)
        return found

    def _load(self, key: str, source: Source, *, about: bool) -> Sheet:
        guesses: list[str | None] = [*([] if about else [None]), *self._subject_types]
        refusals = []
        for subject_type in guesses if source.bare else [source.subject_type]:
            findings = self._findings(source.graph, subject_type)
            if not (serious := self._serious(findings, subject_type)):
                program = compile_graph(parse_graph(source.graph))
                if all("." in kind or kind in BUILT_INS for kind, _ in program.configs()):
                    number = len(self._definitions) + bool(key)
                    version = Compiled(number, key, 0, subject_type, source.graph, program)
                    return Sheet(version, program, source.bare)
                serious = [f for f in findings if f.code == "unknown_node_type"]  # One is misspelt.
            refusals.append(serious)
        raise InvalidGraph(min(refusals, key=len), source.file or key or None)

    def _findings(self, graph: Json, subject_type: str | None) -> list[Finding]:
        try:
            host = self.app.registry.shape()
            validate_graph(graph, self.shapes, host=host, subject_type=subject_type)
        except InvalidGraph as error:
            return error.findings
        return []

    def _serious(self, findings: list[Finding], subject_type: str | None) -> list[Finding]:
        excused = _ABOUT_THE_APP if subject_type else _ABOUT_THE_APP - {"unknown_subject_type"}
        return [f for f in findings if self._has_app or f.code not in excused]
