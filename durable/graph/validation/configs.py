"""A node's config fits its step type, as far as that can be told before references resolve."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from pydantic_core.core_schema import ErrorType

from durable.graph import unsupported
from durable.graph.builtins.catalogue import BUILT_INS, BuiltIn
from durable.graph.builtins.shorthands import expand_shorthands
from durable.graph.builtins.sites import Config, Location, Site
from durable.graph.fields import INVALID_CRON, KEY_RULE
from durable.graph.paths import MISSING, child
from durable.graph.pydantic_errors import expectation, explain
from durable.graph.schemas import adapter_of, known_config
from durable.graph.triggers import trigger_model
from durable.graph.validation.comparisons import KIND_NAMES, check_condition
from durable.graph.validation.references import Holes, References
from durable.graph.validation.registrations import check_needs, check_role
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


def check_config(references: References, kind: str, config: Config) -> Sketch:
    """Report what is wrong with a step's config, and return what is known of it."""
    if built_in := BUILT_INS.get(kind):
        return check_built_in(references, built_in, kind, config)
    sketch = Sketch()
    if "." in kind:  # Any other type may be a built-in one, misspelt.
        sketch.value = references.value(expand_shorthands(kind, config), (), sketch.holes)
        shape = references.survey.shapes.get(kind)
        if not isinstance(sketch.value, dict) and not sketch.holes:
            references.add(
                "invalid_config", (), f"a config is an object, not {show(sketch.value)}."
            )
        elif shape is not None and shape.config is not None:
            _check_against(shape.config, references, sketch, None)
    return sketch


def check_built_in(references: References, built_in: BuiltIn, kind: str, config: Config) -> Sketch:
    """Check the config of a built-in step or of an escalation's action."""
    expanded = expand_shorthands(kind, config)
    sketch = Sketch(copy(expanded))
    for site in built_in.sites(expanded):
        match site.kind:
            case "node":
                references.node_name(site.raw, site.at)
            case "role":
                check_role(references, site.at)
            case "request":
                replace(references, in_request=True).value(site.raw, site.at, {})
            case "condition" | "filter":
                check_condition(references, site.raw, site.at, is_filter=site.kind == "filter")
            case "value":
                _sketch_value(references, built_in, site, config, sketch)
    model = trigger_model(config) if kind == "trigger" else built_in.config
    check_against(model, references, sketch, unsupported.CONFIG_KEYS.get(kind, {}))
    check_needs(references, kind, config)
    return sketch


def check_against(
    model: type[BaseModel], references: References, sketch: Sketch, refused: Mapping[str, str]
) -> None:
    """Report where a sketch cannot fit one of the format's own models."""
    _check_against(adapter_of(model), references, sketch, refused)


def _sketch_value(
    references: References, built_in: BuiltIn, site: Site, written: Json, sketch: Sketch
) -> None:
    holder, (*parents, key) = sketch.value, site.at
    for parent in parents:
        holder, written = holder[parent], written[parent]
    if isinstance(key, str) and key not in written:
        holder[key] = references.value(site.raw, (*parents, built_in.written_as[key]), {})
        sketch.holes[site.at] = None
    else:
        holder[key] = references.value(site.raw, site.at, sketch.holes)


def _check_against(
    adapter: TypeAdapter[Any],
    references: References,
    sketch: Sketch,
    refused: Mapping[str, str] | None,
) -> None:
    """`refused` is None for a user's model, whose validators cannot be trusted with samples."""
    try:
        adapter.validate_json(encode(sketch.value))
    except ValidationError as failure:
        _report(failure.errors(include_url=False), adapter, references, sketch, refused)
    except Exception as error:  # A user's validator may raise anything, above all on a sample.
        if not sketch.holes:
            message = f"the step type's own validator raised {type(error).__name__}: {error}"
            references.add("invalid_config", (), message)


def _report(
    errors: list[ErrorDetails],
    adapter: TypeAdapter[Any],
    references: References,
    sketch: Sketch,
    refused: Mapping[str, str] | None,
) -> None:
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
        by_user = refused is None and kind not in _PYDANTICS_OWN_CHECKS
        if about_keys or wrong_type or not (at in sketch.tainted or (by_user and sketch.holes)):
            suggest = references.survey.report.suggest
            message = explain(error, known_config(adapter), refused=refused or {}, suggest=suggest)
            references.add(kind if kind == INVALID_CRON else "invalid_config", at, message)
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
