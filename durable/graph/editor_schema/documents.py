"""The schema of a whole graph, which an editor finds through the graph's `$schema`."""

from collections.abc import Mapping

from durable.graph.builtins.catalogue import ACTIONS, BUILT_INS
from durable.graph.editor_schema.configs import built_in_config, custom_config
from durable.graph.editor_schema.terms import TERMS, term
from durable.graph.editor_schema.written import written_schema
from durable.graph.model import Document, Edge, Node, Settings
from durable.graph.schemas import known_config
from durable.graph.shapes import StepShape
from durable.payloads import Json, copy

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def graph_schema(shapes: Mapping[str, StepShape]) -> dict[str, Json]:
    """Describe the graphs of an application with these step types."""
    configs = {key: built_in_config(key, kind, references=True) for key, kind in BUILT_INS.items()}
    parts = dict(TERMS)
    for key, shape in shapes.items():
        configs[key], own = custom_config(key, known_config(shape.config).schema)
        parts |= own
    parts["Step"] = _step(configs, shapes)

    node = written_schema(Node) | term("Step")
    keys = node["properties"]
    keys["compensate"]["anyOf"][0] |= term("Step")
    for step in (keys, keys["compensate"]["anyOf"][0]["properties"]):
        step["config"] = {"type": ["object", "array"], "maxItems": 0}
    keys["escalations"]["items"]["properties"]["actions"]["items"]["allOf"] = [
        _if_type(key, _action(built_in_config(key, kind, references=True)))
        for key, kind in ACTIONS.items()
    ]

    document = written_schema(Document)
    document["properties"] |= {
        "settings": written_schema(Settings),
        "nodes": {"type": "array", "items": node},
        "edges": {"type": "array", "items": written_schema(Edge)},
    }
    schema: dict[str, Json] = copy({"$schema": _DIALECT} | document | {"$defs": parts})
    return schema


def _step(configs: Mapping[str, Json], shapes: Mapping[str, StepShape]) -> Json:
    """Tie `config` to `type`, in a node or a compensation."""
    about = {key: kind.description for key, kind in (BUILT_INS | dict(shapes)).items()}
    return {
        "properties": {"type": {"enum": list(about), "enumDescriptions": list(about.values())}},
        "allOf": [_if_type(key, _with_config(config)) for key, config in configs.items()],
    }


def _with_config(config: Json) -> Json:
    """A config can be left out, or be PHP's `[]`, only if it needs no key."""
    plain = config["anyOf"][0] if "allOf" in config else config
    if plain.get("required") or "oneOf" in plain:
        return {"properties": {"config": config}, "required": ["config"]}
    return {"properties": {"config": {"anyOf": [config, {"const": []}]}}}


def _action(config: Json) -> Json:
    return config | {"properties": config["properties"] | {"type": True}}


def _if_type(key: str, then: Json) -> Json:
    return {"if": {"properties": {"type": {"const": key}}, "required": ["type"]}, "then": then}
