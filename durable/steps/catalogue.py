"""All that an application offers to graphs, as JSON for a visual builder."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import TypeAdapter

from durable import payloads
from durable.graph.builtins.catalogue import ACTIONS, BUILT_INS, BuiltIn
from durable.graph.calendars import BUILT_IN_CALENDAR, WEEKDAYS
from durable.graph.editor_schema.configs import built_in_config
from durable.graph.editor_schema.terms import with_terms
from durable.graph.schemas import Known
from durable.graph.shapes import StepShape
from durable.payloads import Json
from durable.steps.registry import Registry

# Between them, these bring out every outcome whose name a built-in step chooses itself.
_SAMPLE_CONFIGS: list[Json] = [{}, {"event": ""}, {"condition": {}, "timeout": 1}, {"wait": True}]


def catalogue(shapes: Mapping[str, StepShape], registry: Registry) -> dict[str, Json]:
    """Describe the step types and the registrations. It holds no URL and no secret."""
    host = registry.shape()
    described: dict[str, Json] = payloads.copy(
        {
            "step_types": {key: _built_in(key, kind) for key, kind in BUILT_INS.items()}
            | {key: _custom(shape) for key, shape in shapes.items()},
            "escalation_actions": {key: _form(key, kind) for key, kind in ACTIONS.items()},
            "subject_types": {
                key: {
                    "fields": _schema(subject.fields, "serialization"),
                    "writable": sorted(subject.writable),
                    "scans": subject.scans,
                }
                for key, subject in host.subjects.items()
            },
            "owner": host.owner and {"fields": _schema(host.owner, "serialization")},
            "calendars": {
                name: {"hours": dict(calendar.hours), "timezone": _text(calendar.timezone)}
                for name, calendar in ({BUILT_IN_CALENDAR: WEEKDAYS} | registry.calendars).items()
            },
            "endpoints": sorted(host.endpoints),
            "lifecycles": {
                name: {
                    "subject_type": lifecycle.subject_type.key,
                    "field": lifecycle.field,
                    "transitions": {
                        key: {"from": move.sources, "to": move.target}
                        for key, move in lifecycle.transitions.items()
                    },
                }
                for name, lifecycle in registry.lifecycles.items()
            },
        }
    )
    return described


def _form(key: str, kind: BuiltIn) -> dict[str, Json]:
    config = with_terms(built_in_config(key, kind, references=False))
    return {"description": kind.description, "config": config}


def _built_in(key: str, kind: BuiltIn) -> Json:
    outcomes = [kind.outcomes(config) for config in _SAMPLE_CONFIGS]
    return _form(key, kind) | {
        "outcomes": list(dict.fromkeys(name for names in outcomes for name in names or ())),
        "outcomes_vary": any(names is None or names != outcomes[0] for names in outcomes),
        "output": _as_object(kind.output.schema),
        "built_in": True,
        "waits": any(map(kind.waits, _SAMPLE_CONFIGS)),
        "reassigns": kind.reassigns,
    }


def _custom(shape: StepShape) -> Json:
    return {
        "description": shape.description,
        "config": _schema(shape.config, "validation") or {"type": "object"},
        "outcomes": [] if callable(shape.outcomes) else list(shape.outcomes),
        "outcomes_vary": callable(shape.outcomes),
        "output": _schema(shape.output, "serialization"),
        "built_in": False,
        "waits": shape.waits,
        "reassigns": shape.reassigns,
    }


def _schema(adapter: TypeAdapter[Any] | None, mode: Literal["validation", "serialization"]) -> Json:
    return _as_object(Known.of(adapter, mode).schema)


def _as_object(schema: Json) -> Json:
    return {} if schema is True else schema


def _text(zone: object) -> str | None:
    return None if zone is None else str(zone)
