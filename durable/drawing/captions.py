"""The line under a node's id, which says what it does."""

from durable.graph.model import Node
from durable.payloads import Json, encode

_LONGEST = 200
_SIGNS = {"equals": "=", "not_equals": "≠", "gt": ">", "gte": "≥", "lt": "<", "lte": "≤"}


def caption(node: Node) -> str:
    """Describe a node in a few words. Its config may be malformed."""
    return " ".join(map(_word, _words(node.type, node.config)))[:_LONGEST]


def _words(kind: str, config: dict[str, Json]) -> list[Json]:
    match kind, config:
        case "trigger", {"event": event}:
            return ["on", event]
        case "trigger", {"cron": cron}:
            return ["cron", cron]
        case "trigger", {"preset": {"every": unit, **rest}}:
            interval = [rest["interval"], "\N{MULTIPLICATION SIGN}"] if "interval" in rest else []
            return ["every", *interval, unit, *(["at", rest["at"]] if "at" in rest else [])]
        case "trigger", _:
            return [config.get("trigger", "manual"), "trigger"]
        case "end", {"restart": _}:
            return ["starts over"]
        case "end", _:
            return [config.get("status", "completed")]
        case "condition", {"when": {"field": field, "op": str(op), **rest}}:
            return [field, _SIGNS.get(op, op), *([rest["value"]] if "value" in rest else [])]
        case "loop", {"max": most}:
            return ["loop up to", most, "time" if most == 1 else "times"]
        case "set", _ if config:
            return ["set", ", ".join(config)]
        case "set_field", {"field": field}:
            return ["set", field]
        case "delay", {"for": duration}:
            return ["delay for", duration]
        case "delay", {"until": instant} | {"until_field": instant}:
            return ["until", instant, *([config["offset"]] if "offset" in config else [])]
        case "wait", {"event": event}:
            return ["wait for", event]
        case "wait", {"events": dict(events)}:
            return ["wait for 1 of", len(events), "events"]
        case "wait", {"condition": _}:
            return ["wait for a condition"]
        case "approval", {"stages": [_, _, *_] as stages}:
            return ["approval in", len(stages), "stages"]
        case "start_workflow", {"definition": key}:
            return ["run" if config.get("wait") else "start", key]
        case "map", {"definition": key}:
            return [key, "for each item"]
        case "map", {"items": {"ref": path}}:
            return ["map over", path]
        case "parallel", {"branches": dict(branches)}:
            return [config.get("join", "all"), "of", ", ".join(branches)]
        case _, {"notification": name} | {"transition": name} | {"endpoint": name} if (
            "." not in kind
        ):
            return [kind, name]
    return [kind or "unreadable"]


def _word(value: Json) -> str:
    match value:
        case str(text) | {"ref": str(text)} | {"format": str(text)}:
            return text
        case {"amount": amount, "unit": str(unit)}:
            return f"{_word(amount)} {unit.replace('_', ' ')}"
    return encode(value)
