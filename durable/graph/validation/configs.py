"""A node's config fits its step type, as far as that can be told before references resolve."""

from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from pydantic_core.core_schema import ErrorType

from durable.graph import unsupported
from durable.graph.builtins import config_template
from durable.graph.explaining import expectation, explain
from durable.graph.fields import KEY_RULE
from durable.graph.model import Node
from durable.graph.paths import MISSING, child
from durable.graph.schemas import Known
from durable.graph.validation.catalogue import BUILT_INS, BuiltIn, Location
from durable.graph.validation.comparisons import KIND_NAMES, check_condition
from durable.graph.validation.references import Holes, References
from durable.graph.validation.survey import Survey
from durable.graph.wording import show
from durable.payloads import Json, copy, encode

_PYDANTICS_OWN_CHECKS = frozenset(get_args(ErrorType)) - {"value_error", "assertion_error"}


@dataclass
class Sketch:
    """A config with samples standing in for whatever depends on the run."""

    value: Json = None
    holes: Holes = field(default_factory=dict)

    @cached_property
    def tainted(self) -> set[Location]:
        """The holes, and every place that holds one."""
        return {at[:depth] for at in self.holes for depth in range(len(at) + 1)}


def check_config(survey: Survey, node: Node) -> Sketch:
    """Report what is wrong with a node's config, and return what is known of it."""
    references, sketch = References(survey, node), Sketch()
    if built_in := BUILT_INS.get(node.type):
        _sketch_built_in(references, built_in, sketch)
        _check_against(_adapter(built_in.config), references, sketch)
    elif node.id not in survey.unidentified:
        sketch.value = references.value(config_template(node), (), sketch.holes)
        shape = survey.shapes.get(node.type)
        if not isinstance(sketch.value, dict) and not sketch.holes:
            references.add(
                "invalid_config", (), f"a config is an object, not {show(sketch.value)}."
            )
        elif shape is not None and shape.config is not None:
            _check_against(shape.config, references, sketch)
    return sketch


def _sketch_built_in(references: References, built_in: BuiltIn, sketch: Sketch) -> None:
    node = references.node
    # A set's keys are all variables, even one that is named like a form of value.
    template = node.config if node.type == "set" else config_template(node)
    sketch.value = copy(template)
    for site in built_in.sites(template):
        if site.kind == "node":
            references.node_name(site.raw, site.at)
        elif site.kind != "value":
            check_condition(references, site.raw, site.at, is_filter=site.kind == "filter")
        else:
            holder, (*parents, key) = sketch.value, site.at
            for parent in parents:
                holder = holder[parent]
            if not parents and key not in node.config:
                holder[key] = references.value(site.raw, (built_in.written_as[str(key)],), {})
                sketch.holes[site.at] = None
            else:
                holder[key] = references.value(site.raw, site.at, sketch.holes)


def _check_against(adapter: TypeAdapter[Any], references: References, sketch: Sketch) -> None:
    try:
        adapter.validate_json(encode(sketch.value))
    except ValidationError as failure:
        _report(failure.errors(include_url=False), adapter, references, sketch)
    except Exception as error:  # A user's validator may raise anything, above all on a sample.
        if not sketch.holes:
            message = f"the step type's own validator raised {type(error).__name__}: {error}"
            references.add("invalid_config", (), message)


def _report(
    errors: list[ErrorDetails], adapter: TypeAdapter[Any], references: References, sketch: Sketch
) -> None:
    built_in = references.node.type in BUILT_INS
    reported = set()
    for error in errors:
        at = _locate(error, sketch)
        if at is None or at in reported:
            continue
        kind = error["type"]
        about_keys = kind in ("missing", "extra_forbidden", KEY_RULE) or "[key]" in error["loc"]
        wrong_type = kind.endswith("_type")
        if at in sketch.holes and not about_keys:
            if wrong_type and (found := KIND_NAMES.get(sketch.holes[at] or "")):
                message = f"{expectation(error)}, but it resolves to {found}."
                references.add("type_mismatch", at, message)
            continue
        # A user's validator may have compared this literal with a sample in another field.
        by_user = not built_in and kind not in _PYDANTICS_OWN_CHECKS
        if about_keys or wrong_type or not (at in sketch.tainted or (by_user and sketch.holes)):
            suggest = references.survey.report.suggest
            message = explain(
                error,
                _known(adapter),
                refused=unsupported.CONFIG_KEYS.get(references.node.type, {}),
                suggest=suggest,
            )
            references.add("invalid_config", at, message)
            reported.add(at)


def _locate(error: ErrorDetails, sketch: Sketch) -> Location | None:
    """Return where in the config an error is, or None if a sample may be its cause."""
    at: Location = ()
    value, parts = sketch.value, error["loc"]
    is_missing = error["type"] == "missing"
    for part in parts[:-1] if is_missing else parts:
        if part == "[key]":
            return at
        if at in sketch.holes:
            return None
        if (inner := child(value, str(part))) is not MISSING:
            at, value = (*at, part), inner
        elif at in sketch.tainted:
            return None  # The part names one member of a union, and the run may bring another.
    if not is_missing:
        return at if not sketch.holes or error["input"] == value else None
    return None if at in sketch.holes else (*at, *parts[-1:])


@cache
def _adapter(model: type[BaseModel]) -> TypeAdapter[Any]:
    return TypeAdapter(model)


@lru_cache(maxsize=256)
def _known(adapter: TypeAdapter[Any]) -> Known:
    return Known.of(adapter, "validation")
