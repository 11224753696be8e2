"""Shorthands in built-in configs, rewritten into plain values."""

from durable.graph.builtins.fans import without_graphs
from durable.graph.parties import expand_parties
from durable.graph.values import form_of
from durable.payloads import Json

PARTY_KEYS = {"approval": ("approvers", "exclude"), "notify": ("recipients",), "reassign": ("to",)}
"""The keys that hold a list of parties, by the type of the step or action."""


def expand_shorthands(kind: str, config: dict[str, Json]) -> Json:
    """Return the config of a step or an escalation's action as `compile_value` should see it."""
    match kind, config:
        case "set", _:
            return config  # Its keys are all variables, even one named like a form of value.
        case "delay", {"until_field": str(path), **rest} if "until" not in rest:
            return {**rest, "until": {"ref": path}}
        case "wait", {"condition": condition}:
            # It is evaluated afresh at each check, not once with the rest of the config.
            return config | {"condition": {"literal": condition}}
        case "start_workflow", {"subject": {"field": str(path), **rest}} if not rest:
            return config | {"subject": {"id": {"ref": path}}}
        case "map" | "parallel", _:
            return without_graphs(kind, config)
        case "approval", {"stages": list(stages)}:
            config = config | {"stages": [_with_parties(stage, "approvers") for stage in stages]}
    if form_of(config) == "format":
        # A config is never text, so this is a step's own "format" key, as in {"format": "pdf"}.
        return {"format": {"literal": config["format"]}}
    return _with_parties(config, *PARTY_KEYS.get(kind, ()))


def _with_parties(holder: Json, *keys: str) -> Json:
    if not isinstance(holder, dict):
        return holder
    return holder | {key: expand_parties(holder[key]) for key in keys if key in holder}
