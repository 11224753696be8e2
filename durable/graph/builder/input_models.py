"""A pydantic model as a trigger's JSON Schema, which takes what the model's instances write."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from durable.graph.builder.expressions import refuse
from durable.graph.input_schema import AS_NUMBER
from durable.payloads import Json

_DECIMAL = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
# JSON Schema's formats want an offset, and no sign, fraction or gap in a duration.
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?"
_LOCAL_INSTANT = rf"^[0-9]{{4}}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])T{_CLOCK}$"
_DURATION = r"^-?P([0-9]+[YD])*([0-9]+[YD]|T([0-9]+[HM])*([0-9]+[HM]|[0-9]+(\.[0-9]+)?S))$"


def schema_of(model: type[BaseModel]) -> Json:
    """Return the schema of the inputs that `model` describes."""
    if not issubclass(model, BaseModel):
        refuse(f"an input is described by a pydantic model, which {model.__name__} is not.")
    return model.model_json_schema(schema_generator=_AsSent)


class _AsSent(GenerateJsonSchema):
    """An input is stored as it is sent: no model fills in its defaults or reads its numbers."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        schema = field["schema"]
        has_a_default = schema["type"] == "default" and schema.get("default", ...) is not None
        return has_a_default or super().field_is_required(field, total)

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        number = super().decimal_schema(schema)["anyOf"][0]
        if (places := schema.get("decimal_places")) is not None:
            number.setdefault("multipleOf", float(f"1e-{places}"))
        bounds = {key: bound for key, bound in number.items() if key != "type"}
        return {"anyOf": [number, _text(_DECIMAL) | ({AS_NUMBER: bounds} if bounds else {})]}

    def datetime_schema(self, schema: Any) -> dict[str, Any]:
        with_offset = super().datetime_schema(schema)
        if schema.get("tz_constraint") == "aware":
            return with_offset
        return {"anyOf": [with_offset, _text(_LOCAL_INSTANT)]}

    def time_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [super().time_schema(schema), _text(f"^{_CLOCK}$")]}

    def timedelta_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": [super().timedelta_schema(schema), _text(_DURATION)]}


def _text(pattern: str) -> dict[str, Any]:
    return {"type": "string", "pattern": pattern}
