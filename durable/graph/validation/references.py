"""Every path names something that can exist when its node runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from durable.errors import InvalidInput
from durable.graph.builtins.sites import Location
from durable.graph.durations import calendar_named, parse_duration
from durable.graph.model import Node
from durable.graph.paths import DataPath, parse_path
from durable.graph.schemas import Known, record
from durable.graph.shapes import SubjectShape
from durable.graph.validation.survey import Survey
from durable.graph.values import form_of, parse_format
from durable.graph.wording import listed, show
from durable.payloads import Json

Holes: TypeAlias = dict[Location, str | None]
"""Where a value depends on the run, with its JSON type if that is certain."""

_TEXT = Known({"type": "string"})
_ERROR = record(code={"type": "string"}, message={"type": "string"}, details=True)
_REQUEST = record(payload=True, headers={"type": "object"})
_SAMPLES: dict[str | None, Json] = {
    "string": "1",
    "number": 1,
    "boolean": True,
    "array": [],
    "object": {},
}


@dataclass(frozen=True, slots=True)
class References:
    """Checks the paths and values in one config of a node, which lies at `base`.

    With `in_request`, paths read a webhook's request, before there is an instance. With no
    `node`, they are read as an instance starts. With `undoing`, they can read the node's own visit.
    """

    survey: Survey
    node: Node | None
    base: Location = ("config",)
    in_request: bool = False
    undoing: bool = False

    @property
    def _name(self) -> str | None:
        return self.node.id if self.node else None

    def add(self, code: str, at: Iterable[str | int], message: str) -> None:
        """Record a finding at a place in the config."""
        self.survey.report.add(code, self._name, [*self.base, *at], message)

    def value(self, raw: Json, at: Location, holes: Holes) -> Json:
        """Check a value, and return it with a sample in each hole, which is added to `holes`."""
        kind: str | None = "string"
        if calendar := calendar_named(raw):
            self.survey.check_calendar(calendar, self._name, (*self.base, *at))
        match form_of(raw):
            case "literal":
                return raw["literal"]
            case "ref":
                kind = self._reference(raw, at)
            case "format":
                self._format(raw["format"], at)
            case "relative" if self.node is None:
                self._not_at_the_start('"relative"', at)
            case "relative":
                self._relative(raw["relative"], (*at, "relative"))
            case None if isinstance(raw, list):
                return [self.value(item, (*at, index), holes) for index, item in enumerate(raw)]
            case None if not isinstance(raw, dict):
                return raw
            case None if not _is_misspelt_reference(raw):
                return {key: self.value(item, (*at, key), holes) for key, item in raw.items()}
            case None:
                message = (
                    f'a reference has only "ref" and "default", but this has {listed(raw)}. '
                    'If it is data, put it inside {"literal": ...}.'
                )
                self.add("invalid_config", at, message)
                kind = None
        holes[at] = kind if kind in _SAMPLES else None
        return _SAMPLES.get(kind)

    def path(self, path: DataPath, at: Location, *, optional: bool) -> Known:
        """Check a path, and return what is certain about its value."""
        match path.root, path.keys:
            case "trigger", keys if self.in_request:
                return self._descend(_REQUEST, path, keys, at)
            case _ if self.in_request:
                message = (
                    f"{show(path.text)} has no value before the instance starts. "
                    'Read "trigger.payload" or "trigger.headers".'
                )
                self.add("invalid_reference", at, message)
            case "steps" | "vars" | "now" | "instance", _ if self.node is None:
                self._not_at_the_start(show(path.text), at)
            case "trigger", keys:
                return self._descend(self.survey.trigger, path, keys, at)
            case "subject", _ if self.subject(f"the path {show(path.text)}", at) is None:
                pass
            case "subject" | "owner", (name, *keys):
                known = self.field(path.root, name, at) or Known()
                return self._descend(known, path, tuple(keys), at)
            case "input", keys:
                return self._descend(self.survey.input, path, keys, at)
            case "steps", (_, _, *keys) if self.node:
                return self._descend(self._step(path, self.node.id, at), path, tuple(keys), at)
            case "vars", (_, *_) if self.node and not optional:
                self._variable(path, self.node.id, at)
            case "now" | "instance", _:
                return _TEXT
        return Known()

    def subject(self, needed_by: str, at: Location) -> SubjectShape | None:
        """Return the subject type if it is known, and report it if the definition has none."""
        if self.survey.subject_type is None:
            message = (
                f"{needed_by} needs a subject, but this definition has no subject type. "
                "Publish it with one."
            )
            self.add("unknown_subject_type", at, message)
        return self.survey.subject

    def field(self, root: str, name: str, at: Location) -> Known | None:
        """Return what is certain about a field of the subject or the owner, if it is declared."""
        fields = self.survey.records[root]
        names = fields.keys()
        if root == "owner" and self.survey.host.owner is None and name != "id":
            hint = " Declare the owner's fields with app.owner."
        elif name == "id":
            return Known()
        elif name in names or (not names and fields.child(name)):
            return fields.child(name)
        else:
            hint = self.survey.report.suggest(name, names) or f" It has {listed(names or ['id'])}."
        self.add("unknown_field", at, f"the {root} has no field {show(name)}.{hint}")
        return None

    def node_name(self, name: Json, at: Location) -> None:
        """Check that a config names a node of the graph."""
        graph = self.survey.graph
        if isinstance(name, str) and name and name not in graph.nodes and graph.whole:
            hint = self.survey.report.suggest(name, graph.nodes)
            self.add("invalid_reference", at, f"there is no node {show(name)}.{hint}")

    def _not_at_the_start(self, what: str, at: Location) -> None:
        message = f'{what} cannot be read here. Read "input", "trigger", "subject" or "owner".'
        self.add("invalid_reference", at, message)

    def _reference(self, raw: dict[str, Json], at: Location) -> str | None:
        if optional := "default" in raw:
            self.value(raw["default"], (*at, "default"), {})
        try:
            path = parse_path(raw["ref"])
        except InvalidInput as error:
            self.add("invalid_reference", at, str(error))
            return None
        kinds = self.path(path, at, optional=optional).kinds() or ()
        return next(iter(kinds)) if len(kinds) == 1 and not optional else None

    def _format(self, template: str, at: Location) -> None:
        try:
            parts = parse_format(template)
        except InvalidInput as error:
            self.add("invalid_reference", at, str(error))
            return
        for path in {part.text: part for part in parts if isinstance(part, DataPath)}.values():
            self.path(path, at, optional=False)

    def _relative(self, raw: Json, at: Location) -> None:
        holes: Holes = {}
        duration = self.value(raw, at, holes)
        if not holes:
            try:
                parse_duration(duration)
            except InvalidInput as error:
                self.add("invalid_config", at, str(error))

    def _step(self, path: DataPath, reader: str, at: Location) -> Known:
        survey, name, failing = self.survey, path.keys[0], path.keys[1] == "error"
        if name not in survey.graph.nodes:
            self.node_name(name, at)
            return Known()
        is_undone = self.undoing and name == reader
        if not is_undone and not survey.can_precede(name, reader, failing=failing):
            cause = (
                f'no "error" edge of {show(name)} leads here'
                if failing
                else f"{show(name)} cannot have completed before this node"
            )
            message = f"the reference {show(path.text)} never has a value: {cause}."
            self.add("invalid_reference", at, message)
        return _ERROR if failing else survey.output(survey.graph.nodes[name])

    def _variable(self, path: DataPath, reader: str, at: Location) -> None:
        survey, name = self.survey, path.keys[0]
        if survey.can_be_set(name, reader):
            return
        hint = (
            "" if name in survey.setters else survey.report.suggest(name, survey.setters, "vars.")
        )
        message = f'the reference {show(path.text)} names a variable that no earlier "set" writes.'
        self.add("invalid_reference", at, message + (hint or ' Set it first, or give a "default".'))

    def _descend(self, known: Known, path: DataPath, keys: tuple[str, ...], at: Location) -> Known:
        for depth, key in enumerate(keys, len(path.keys) - len(keys)):
            if (inner := known.child(key)) is None:
                parent, names = ".".join([path.root, *path.keys[:depth]]), known.keys()
                hint = self.survey.report.suggest(key, names, f"{parent}.")
                if not hint and names:
                    hint = f" There are {listed(names)}."
                code, what = "invalid_reference", f"field of {show(parent)}"
                if parent == "input" and known is self.survey.given_input:
                    code, what = "unknown_input", "input that the parent passes"
                    hint += ' A child reads only what its "input" gives it.'
                elif parent == "input":
                    code, what = "unknown_input", "declared input"
                elif path.root in ("subject", "owner"):
                    code = "unknown_field"
                self.add(code, at, f"the reference {show(path.text)} names no {what}.{hint}")
                return Known()
            known = inner
        return known


def _is_misspelt_reference(raw: dict[str, Json]) -> bool:
    """Tell `{"ref": "input.a", "defualt": 1}` from data such as `{"ref": "main", "repo": "x"}`."""
    if "ref" not in raw:
        return False
    try:
        return bool(parse_path(raw["ref"]).keys)
    except InvalidInput:
        return False
