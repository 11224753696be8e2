"""The format's own models as they are written, which is not quite as they are read."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from durable.graph import builtins, inputs, model, parties, retries, triggers
from durable.graph.durations import Duration, parse_duration
from durable.graph.editor_schema.terms import closed, term
from durable.graph.escalations import Escalation
from durable.graph.schemas import follow
from durable.payloads import Json

_ADDRESS = {
    "correlation": {"type": ["string", "number"]},
    "since": {
        "anyOf": [
            {"enum": ["wait", None]},
            closed({"node": {"type": "string"}}, "node"),
            term("Duration"),
        ]
    },
}
_CHILD = {"graph": {"type": "object", "description": "An inline graph."}}

_AS_WRITTEN: dict[type[BaseModel], dict[str, Json]] = {
    builtins.Branch: _CHILD,
    builtins.DelayConfig: {"until_field": term("Path")},
    builtins.ListenConfig: _ADDRESS,
    builtins.MapConfig: _CHILD | {"input": {"type": ["object", "array", "null"], "maxItems": 0}},
    builtins.SetFieldConfig: {"field": {"type": "string", "pattern": r"^subject\.[^.]+$"}},
    builtins.SubjectById: {"field": term("Path"), "id": {"type": ["string", "number"]}},
    builtins.WaitConfig: _ADDRESS,
    Escalation: {"after": {"anyOf": [term("Duration"), term("Reference")]}},
    inputs.DeclaredInput: {
        "type": {"enum": inputs.TYPE_NAMES, "default": "any"},
        "options": {"type": ["array", "object", "null"]},
    },
    model.Concurrency: {"key": term("Value")},
    parties.Party: {
        "kind": {"enum": ["user", "field", "role", "triggered_by"]},
        "id": {"type": ["string", "number", "array", "null"]},
        "field": term("Path"),
    },
    retries.RetryPolicy: {
        "backoff": {"type": ["array", "null"], "items": term("Duration"), "minItems": 1}
    },
}
"""The keys that are shorthands, or that take more or less than their fields' types say."""

_ONE_OF: dict[type[BaseModel], tuple[str, ...]] = {
    builtins.ApprovalConfig: ("approvers", "stages"),
    builtins.Branch: ("graph", "definition"),
    builtins.DelayConfig: ("for", "until", "until_field"),
    builtins.MapConfig: ("graph", "definition"),
    builtins.SubjectById: ("field", "id"),
    builtins.WaitConfig: ("event", "events", "condition"),
    triggers.ScheduleTrigger: ("cron", "preset"),
}
"""The keys of which exactly one is given."""


def written_schema(part: type[BaseModel]) -> Json:
    """Return the schema of a model in one piece, which points to nothing but the terms."""
    document = part.model_json_schema(schema_generator=_AsWritten)
    return _in_one_piece(document, document)


class _AsWritten(GenerateJsonSchema):
    """It spells "$ref" as "$term", since pydantic would look for the target."""

    def function_plain_schema(self, schema: Any) -> dict[str, Any]:
        if schema["function"]["function"] is parse_duration:
            return {"$term": term("Duration")["$ref"]}
        return super().function_plain_schema(schema)

    def model_schema(self, schema: Any) -> dict[str, Any]:
        described, part = super().model_schema(schema), schema["cls"]
        if part in _AS_WRITTEN:
            described["properties"] |= _hidden(_AS_WRITTEN[part])
        if keys := _ONE_OF.get(part):
            described["required"] = [k for k in described.get("required", ()) if k not in keys]
            described["oneOf"] = [{"required": [key]} for key in keys]
        if "properties" in described and not (keys or described.get("required")):
            described |= {"type": ["object", "array"], "maxItems": 0}  # PHP's empty object.
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return dft.text if isinstance(dft, Duration) else super().encode_default(dft)


def _hidden(schema: Json) -> Json:
    if isinstance(schema, dict):
        return {key.replace("$ref", "$term"): _hidden(value) for key, value in schema.items()}
    return [_hidden(item) for item in schema] if isinstance(schema, list) else schema


def _in_one_piece(schema: Json, document: Json) -> Json:
    if isinstance(schema, list):
        return [_in_one_piece(item, document) for item in schema]
    if not isinstance(schema, dict):
        return schema
    whole = follow(document, schema.get("$ref")) or {}
    return {
        key.replace("$term", "$ref"): _in_one_piece(value, document)
        for key, value in (whole | schema).items()
        if key not in ("$ref", "$defs") and (key, value) != ("default", None)
    }
