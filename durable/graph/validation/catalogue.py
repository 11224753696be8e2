"""The table of built-in step types: all that validation knows about each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from pydantic import BaseModel

from durable.graph import builtins
from durable.graph.fields import as_object
from durable.graph.schemas import Known
from durable.graph.triggers import ManualTrigger
from durable.graph.values import form_of
from durable.payloads import Json

Location: TypeAlias = tuple[str | int, ...]
Config: TypeAlias = dict[str, Json]


@dataclass(frozen=True, slots=True)
class Site:
    """A place in a config whose content has a meaning beyond its JSON type."""

    kind: Literal["value", "condition", "filter", "node"]
    at: Location
    raw: Json


@dataclass(frozen=True, slots=True)
class BuiltIn:
    """A built-in step type. Its functions get the config as written, which may be malformed.

    `outcomes` returns None if it cannot tell. Keys outside every value site are literals.
    `breaks_cycle` says whether an edge with that outcome keeps a cycle from spinning.
    `written_as` maps keys that `config_template` makes to the keys that they come from.
    """

    config: type[BaseModel]
    outcomes: Callable[[Config], Sequence[str] | None]
    sites: Callable[[Config], Iterable[Site]]
    output: Known = field(default_factory=Known)
    breaks_cycle: Callable[[str], bool] = lambda outcome: False
    written_as: Mapping[str, str] = field(default_factory=dict)


def record(**properties: Json) -> Known:
    """Describe an object with exactly these keys."""
    return Known({"type": "object", "properties": properties})


def _values(config: Config, keys: Iterable[str]) -> Iterator[Site]:
    return (Site("value", (key,), config[key]) for key in keys if key in config)


def _items(raw: Json) -> Iterable[tuple[int, Json]]:
    return enumerate(raw) if isinstance(raw, list) else ()


def _trigger_sites(config: Config) -> Iterator[Site]:
    if config.get("condition") is not None:
        yield Site("condition", ("condition",), config["condition"])


def _when(holder: Json, *at: str | int) -> Iterator[Site]:
    if isinstance(holder, dict) and "when" in holder:
        yield Site("condition", (*at, "when"), holder["when"])


def _branch_sites(config: Config) -> Iterator[Site]:
    for index, case in _items(config.get("cases")):
        yield from _when(case, "cases", index)


def _branch_outcomes(config: Config) -> list[str] | None:
    if not isinstance(cases := config.get("cases"), list):
        return None
    names = [case.get("outcome") if isinstance(case, dict) else None for case in cases]
    return _names([*names, config.get("default")])


def _names(names: list[Json]) -> list[str] | None:
    usable = all(isinstance(name, str) and name not in ("", "error") for name in names)
    return names if usable else None


def _loop_sites(config: Config) -> Iterator[Site]:
    for index, name in _items(config.get("reset_on")):
        yield Site("node", ("reset_on", index), name)


def _wait_sites(config: Config) -> Iterator[Site]:
    yield from _values(config, ["timeout", "until"])
    yield from _listener_sites(config, ())
    events = config.get("events")
    for outcome, listener in events.items() if isinstance(events, dict) else ():
        if form_of(listener):
            yield Site("value", ("events", outcome), listener)
        elif isinstance(listener, dict):
            yield from _listener_sites(listener, ("events", outcome))


def _listener_sites(listener: Config, at: Location) -> Iterator[Site]:
    for key in ("event", "correlation", "match", "since"):
        if key in listener:
            yield Site("value", (*at, key), listener[key])
    if as_object(listener.get("where")) not in (None, {}):
        yield Site("filter", (*at, "where"), listener["where"])
    if isinstance(since := listener.get("since"), dict) and "node" in since:
        yield Site("node", (*at, "since", "node"), since["node"])


def _wait_outcomes(config: Config) -> list[str] | None:
    deadline = ["timed_out"] if "timeout" in config or "until" in config else []
    events = config.get("events")
    if "event" in config:
        return ["received", *deadline] if events is None else None
    if not isinstance(events, dict) or not events or form_of(events):
        return None
    return _names([*events, *deadline])


BUILT_INS: dict[str, BuiltIn] = {
    "trigger": BuiltIn(ManualTrigger, lambda _: ["next"], _trigger_sites),
    "end": BuiltIn(
        builtins.EndConfig, lambda _: [], lambda config: _values(config, ["reason", "output"])
    ),
    "set": BuiltIn(builtins.SetConfig, lambda _: ["next"], lambda config: _values(config, config)),
    "condition": BuiltIn(builtins.ConditionConfig, lambda _: ["true", "false"], _when),
    "branch": BuiltIn(builtins.BranchConfig, _branch_outcomes, _branch_sites),
    "loop": BuiltIn(
        builtins.LoopConfig,
        lambda _: ["continue", "exhausted"],
        _loop_sites,
        output=record(iteration={"type": "integer"}),
        breaks_cycle=lambda outcome: outcome not in ("exhausted", "error"),
    ),
    "delay": BuiltIn(
        builtins.DelayConfig,
        lambda _: ["next"],
        lambda config: _values(config, ["for", "until", "offset"]),
        output=record(due_at={"type": "string"}),
        breaks_cycle=lambda _: True,
        written_as={"until": "until_field"},
    ),
    "wait": BuiltIn(
        builtins.WaitConfig,
        _wait_outcomes,
        _wait_sites,
        output=record(payload=True),
        breaks_cycle=lambda _: True,
    ),
}
