"""What the caller of a dry run gave, checked, with samples for the rest."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any, TypedDict

from durable import limits, payloads
from durable.dry_runs.assumptions import AssumeLike, read_cues
from durable.dry_runs.demands import Demand, Demands
from durable.dry_runs.library import Library, Sheet
from durable.dry_runs.samples import make_up
from durable.dry_runs.schemas import input_schema
from durable.errors import InvalidInput, did_you_mean
from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.instants import parse_instant
from durable.graph.schemas import Known
from durable.graph.wording import listed, show
from durable.machine.program import Step
from durable.machine.records import Subject
from durable.payloads import Json
from durable.steps.annotations import adapter_for
from durable.steps.subjects import RecordType, SubjectType

_YEARS = range(1000, 9001)  # Samples lie around the start, and must be dates too.


class Given(TypedDict, total=False):
    """The keywords that every way to make a dry run takes. `durable.dry_run` explains them."""

    assume: Mapping[str, AssumeLike | Sequence[AssumeLike]] | None
    subject_fields: object
    owner_fields: object
    by: str | int | None
    at: date | str | None
    max_items: int | None


class Scenario:
    """All that the walks of one call share. Raises `InvalidInput` for what a caller got wrong."""

    def __init__(
        self, library: Library, input: object, given: Given, owner: str | None, items: int
    ) -> None:
        for key in given.keys() - Given.__annotations__.keys():
            hint = did_you_mean(key, Given.__annotations__)
            raise InvalidInput(f"A dry run takes no {show(key)}.{hint}")
        registry, version = library.app.registry, library.root.version
        self.library = library
        self.input = payloads.to_payload(input, "input")
        self.by = payloads.check_id(given.get("by"), "by")
        at = given.get("at")
        now = datetime.now(UTC).replace(microsecond=0)
        self.start = now if at is None else parse_instant(at, version.program.zone)
        if self.start.year not in _YEARS:
            raise InvalidInput(f"at is in the years {_YEARS[0]} to {_YEARS[-1]}, not {show(at)}.")
        self.max_items = items if (most := given.get("max_items")) is None else most
        if type(self.max_items) is not int or not 1 <= self.max_items <= limits.MAP_ITEMS:
            raise InvalidInput(f"max_items is from 1 to {limits.MAP_ITEMS:,}, not {show(most)}.")
        self.cues = read_cues(given.get("assume") or {}, library)
        self.demands = Demands(library, self.start)

        if given.get("subject_fields") is not None and version.subject_type is None:
            raise InvalidInput("The definition has no subject type, so it takes no subject_fields.")
        subject_type = registry.subjects.get(version.subject_type or "")
        self.subject_fields = _fields(given.get("subject_fields"), "subject", subject_type)
        self.owner_fields = _fields(given.get("owner_fields"), "owner", registry.owner)
        if owner:
            self.owner_fields["id"] = owner
        self.subject = None
        if version.subject_type:
            id = payloads.check_id(self.subject_fields.get("id"), "The subject's id")
            self.subject = Subject(version.subject_type, id or "<subject.id>")
        self._known: dict[str, Known] = {"input": input_schema(version.program.trigger.config)}
        self._samples: dict[tuple[str, str], Json] = {}

    @property
    def owner(self) -> str | None:
        """The instance's owner, which it has if one was given or the graph reads one."""
        if not self.owner_fields and "owner" not in self.demands.on:
            return None
        return payloads.check_id(self.owner_fields.get("id"), "The owner's id") or "<owner.id>"

    def known(self, holder: str) -> Known:
        """Return what is certain about a sample that a walk has asked for."""
        return self._known.get(holder, Known())

    def sample_input(self) -> Json:
        """Make up an input."""
        return self._sample("input", "input")

    def sample_record(self, subject_type: str | None) -> dict[str, Json]:
        """Make up the fields of a subject, or with no type those of the owner."""
        registry, holder = self.library.app.registry, "subject" if subject_type else "owner"
        kind = registry.subjects.get(subject_type) if subject_type else registry.owner
        if (holder, subject_type or "") not in self._samples:
            known = Known.of_record(adapter_for(kind.model) if kind else None)
            self._known.setdefault(holder, known)
            made = make_up(known, self._demand(holder), holder, self.start)
            self._samples[holder, subject_type or ""] = made if isinstance(made, dict) else {}
        fields: dict[str, Json] = self._samples[holder, subject_type or ""]
        return fields

    def sample_output(self, sheet: Sheet, step: Step) -> Json:
        """Make up a node's output."""
        holder, kind = sheet.holder(step.node.id), step.node.type
        if kind not in self._known:
            shape = self.library.shapes.get(kind)
            built_in = BUILT_INS.get(kind)
            self._known[kind] = (
                built_in.output if built_in else Known.of_record(shape.output if shape else None)
            )
        self._known[holder] = self._known[kind]
        return self._sample(holder, f"steps.{step.node.id}.output")

    def _sample(self, holder: str, label: str) -> Json:
        if (holder, "") not in self._samples:
            made = make_up(self.known(holder), self._demand(holder), label, self.start)
            self._samples[holder, ""] = made
        return self._samples[holder, ""]

    def _demand(self, holder: str) -> Demand:
        return self.demands.on.get(holder) or Demand()


def _fields(raw: object, what: str, kind: RecordType | None) -> dict[str, Any]:
    """Return sample fields as a loader's would read."""
    fields = payloads.to_payload({} if raw is None else raw, f"{what}_fields")
    if not isinstance(fields, dict):
        raise InvalidInput(f"{what}_fields is a dict or a model, not {show(fields)}.")
    declared = kind.model.model_fields if kind else {}
    names = {field.serialization_alias or name: name for name, field in declared.items()}
    computed = kind.model.model_computed_fields if kind else {}
    for key, value in fields.items():
        if kind and key not in {"id", *names, *computed}:
            hint = did_you_mean(key, names) or f" It has {listed(names)}."
            raise InvalidInput(f"The {what} has no field {show(key)}.{hint}")
        if key in names and isinstance(kind, SubjectType):
            fields[key] = payloads.to_payload(kind.typed(names[key], value), f"{what}.{key}")
    return fields
