"""The table of built-in step types: all that is known of each without running it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from durable.graph import builtins
from durable.graph.builtins import sites
from durable.graph.builtins.sites import Config, Site
from durable.graph.schemas import Known, record
from durable.graph.triggers import TriggerConfig
from durable.graph.values import form_of
from durable.payloads import Json

_TEXT = {"type": "string"}


@dataclass(frozen=True, slots=True)
class BuiltIn:
    """A built-in step type. Its functions get a config that may be malformed.

    `outcomes` returns None if it cannot tell, and `optional` those that need no edge.
    Keys outside every value site are literals.
    `breaks_cycle` says whether an edge with that outcome keeps a cycle from spinning.
    A `pure` step has no handler and no effects.
    `written_as` maps keys that `expand_shorthands` makes to the keys that they come from.
    """

    description: str
    config: type[BaseModel]
    outcomes: Callable[[Config], Sequence[str] | None]
    sites: Callable[[Config], Iterable[Site]]
    output: Known = field(default_factory=Known)
    optional: Callable[[Config], Collection[str]] = lambda config: ()
    breaks_cycle: Callable[[str], bool] = lambda outcome: False
    waits: Callable[[Config], bool] = lambda config: False
    reassigns: bool = False
    pure: bool = False
    written_as: Mapping[str, str] = field(default_factory=dict)


_ITEM_ERROR = record(index={"type": "integer"}, code=_TEXT, message=_TEXT).schema


def _branch_outcomes(config: Config) -> list[str] | None:
    if not isinstance(cases := config.get("cases"), list):
        return None
    names = [case.get("outcome") if isinstance(case, dict) else None for case in cases]
    return _names([*names, config.get("default")])


def _names(names: list[Json]) -> list[str] | None:
    usable = all(isinstance(name, str) and name not in ("", "error") for name in names)
    return names if usable else None


def _wait_outcomes(config: Config) -> list[str] | None:
    deadline = ["timed_out"] if "timeout" in config or "until" in config else []
    events = config.get("events")
    if "condition" in config:
        return ["met", *deadline] if events is None and "event" not in config else None
    if "event" in config:
        return ["received", *deadline] if events is None else None
    if not isinstance(events, dict) or not events or form_of(events):
        return None
    return _names([*events, *deadline])


def _child_outcomes(config: Config) -> list[str] | None:
    if not isinstance(waits := config.get("wait", False), bool):
        return None
    return ["completed", "failed", "cancelled"] if waits else ["started"]


BUILT_INS: dict[str, BuiltIn] = {
    "trigger": BuiltIn(
        "Starts an instance: by a call, an event, a schedule or a webhook.",
        TriggerConfig,
        lambda _: ["next"],
        sites.trigger,
        pure=True,
    ),
    "end": BuiltIn(
        "Ends the instance, as completed or failed, with a result, or starts it over.",
        builtins.EndConfig,
        lambda _: [],
        sites.end,
        pure=True,
    ),
    "set": BuiltIn(
        "Writes variables.",
        builtins.SetConfig,
        lambda _: ["next"],
        lambda config: sites.values(config, config),
        pure=True,
    ),
    "condition": BuiltIn(
        "Chooses between true and false.",
        builtins.ConditionConfig,
        lambda _: ["true", "false"],
        sites.when,
        pure=True,
    ),
    "branch": BuiltIn(
        "Chooses the first case that holds, or else the default.",
        builtins.BranchConfig,
        _branch_outcomes,
        sites.branch,
        pure=True,
    ),
    "loop": BuiltIn(
        "Continues up to a number of times, and is then exhausted.",
        builtins.LoopConfig,
        lambda _: ["continue", "exhausted"],
        sites.loop,
        pure=True,
        output=record(iteration={"type": "integer"}),
        breaks_cycle=lambda outcome: outcome not in ("exhausted", "error"),
    ),
    "delay": BuiltIn(
        "Sleeps for a duration, or until an instant.",
        builtins.DelayConfig,
        lambda _: ["next"],
        lambda config: sites.values(config, ["for", "until", "offset"]),
        output=record(due_at=_TEXT),
        breaks_cycle=lambda _: True,
        waits=lambda _: True,
        written_as={"until": "until_field"},
    ),
    "wait": BuiltIn(
        "Waits for an event, for the first of several, or for a condition to hold.",
        builtins.WaitConfig,
        _wait_outcomes,
        sites.wait,
        output=record(payload=True),
        breaks_cycle=lambda _: True,
        waits=lambda _: True,
    ),
    "set_field": BuiltIn(
        "Writes a field of the subject.",
        builtins.SetFieldConfig,
        lambda _: ["next"],
        lambda config: sites.values(config, ["value"]),
        output=record(field=_TEXT, value=True),
    ),
    "start_workflow": BuiltIn(
        "Starts another definition, and can wait for its end.",
        builtins.StartWorkflowConfig,
        _child_outcomes,
        sites.start_workflow,
        output=record(instance=_TEXT, output=True),
        optional=lambda _: ["cancelled"],
        waits=lambda config: config.get("wait", False) is not False,
        written_as={"id": "field"},
    ),
    "parallel": BuiltIn(
        "Runs branches at once, as child instances, until all or any have completed.",
        builtins.ParallelConfig,
        lambda _: ["next"],
        sites.parallel,
        output=record(results={"type": "object"}, winner=_TEXT),
        waits=lambda _: True,
    ),
    "map": BuiltIn(
        "Runs a child instance for each item of a list, and collects their results.",
        builtins.MapConfig,
        lambda _: ["next"],
        lambda config: sites.values(config, ["items", "input", "concurrency", "batch"]),
        output=record(results={"type": "array"}, errors={"type": "array", "items": _ITEM_ERROR}),
        waits=lambda _: True,
    ),
    "approval": BuiltIn(
        "Asks people to approve or reject, in one stage or several.",
        builtins.ApprovalConfig,
        lambda _: ["approved", "rejected", "expired", "cancelled"],
        sites.approval,
        output=record(request_id=True, decisions={"type": "array"}, reason=True),
        optional=lambda config: ["cancelled", *([] if "expires_in" in config else ["expired"])],
        breaks_cycle=lambda _: True,
        waits=lambda _: True,
        reassigns=True,
        written_as={"id": "field"},
    ),
    "notify": BuiltIn(
        "Sends a notification through the application's notifier.",
        builtins.NotifyConfig,
        lambda _: ["next"],
        sites.notify,
        output=record(recipients={"type": "integer"}),
        written_as={"id": "field"},
    ),
    "transition": BuiltIn(
        "Moves the subject through a lifecycle.",
        builtins.TransitionConfig,
        lambda _: ["transitioned", "denied"],
        lambda config: sites.values(config, ["transition", "reason"]),
        output=record(transition=_TEXT, code=_TEXT, message=_TEXT),
        optional=lambda _: ["denied"],
    ),
    "webhook": BuiltIn(
        "Sends a signed request to a registered endpoint.",
        builtins.WebhookConfig,
        lambda _: ["queued"],
        lambda config: sites.values(config, ["payload"]),
        output=record(delivery=True),
    ),
}

ACTIONS: dict[str, BuiltIn] = {
    "notify": BUILT_INS["notify"],
    "start_workflow": BUILT_INS["start_workflow"],
    "reassign": BuiltIn(
        "Replaces the approvers who have not decided.",
        builtins.ReassignConfig,
        lambda _: [],
        sites.reassign,
        written_as={"id": "field"},
    ),
}
"""What an escalation can do."""
