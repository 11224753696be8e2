"""A `set_field` writes a field that may be written, with a value that it can hold."""

from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from durable.graph.builtins import SetFieldConfig
from durable.graph.pydantic_errors import expectation
from durable.graph.validation.comparisons import KIND_NAMES
from durable.graph.validation.configs import Sketch
from durable.graph.validation.references import References
from durable.graph.wording import listed, show
from durable.payloads import encode


def check_write(references: References, sketch: Sketch) -> None:
    """Report what keeps a `set_field` from writing."""
    try:
        config = SetFieldConfig.model_validate(sketch.value)
    except ValidationError:
        return  # That has a finding of its own.
    subject = references.subject('"set_field"', ("field",))
    if subject is None or references.field("subject", config.name, ("field",)) is None:
        return
    if config.name not in subject.writable:
        others = f", or write one of {listed(sorted(subject.writable))}" if subject.writable else ""
        message = f'{show(config.field)} is read-only. Add it to "writable" in app.subject{others}.'
        references.add("field_not_writable", ["field"], message)
    elif problem := _misfit(subject.fields, config, sketch):
        references.add("type_mismatch", ["value"], f"for {show(config.field)}, {problem}")


def _misfit(fields: TypeAdapter[Any], config: SetFieldConfig, sketch: Sketch) -> str | None:
    kind = KIND_NAMES.get(sketch.holes.get(("value",)) or "")
    if sketch.holes and kind is None:
        return None
    try:
        _field_type(fields, config.name).validate_json(encode(config.value))
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
        if kind is None:
            found = show(errors[0]["input"])
            return f"{expectation(errors[0])}, not {found}."
        if all(error["type"].endswith("_type") for error in errors):
            return f"{expectation(errors[0])}, but it resolves to {kind}."
    except Exception:  # A user's type may not stand alone, and its validators may raise anything.
        return None
    return None


def _field_type(fields: TypeAdapter[Any], name: str) -> TypeAdapter[Any]:
    model = fields.core_schema.get("cls")
    if isinstance(model, type) and issubclass(model, BaseModel):
        for attribute, field in model.model_fields.items():
            if (field.serialization_alias or attribute) == name:
                return TypeAdapter(field.rebuild_annotation())
    return TypeAdapter(Any)
