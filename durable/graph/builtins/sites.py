"""Where each built-in config holds values, conditions and names.

The functions get a config with its shorthands expanded. It may be malformed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from durable.graph.builtins.fans import children_of
from durable.graph.builtins.shorthands import PARTY_KEYS
from durable.graph.fields import as_object
from durable.graph.values import form_of
from durable.payloads import Json

Location: TypeAlias = tuple[str | int, ...]
Config: TypeAlias = dict[str, Json]


@dataclass(frozen=True, slots=True)
class Site:
    """A place in a config whose content has a meaning beyond its JSON type.

    A `request` is a value that reads a webhook's request, and a `role` is a party of that kind.
    """

    kind: Literal["value", "condition", "filter", "node", "role", "request"]
    at: Location
    raw: Json


def values(holder: Config, keys: Iterable[str], at: Location = ()) -> Iterator[Site]:
    """Yield those of `keys` that are given, as values."""
    return (Site("value", (*at, key), holder[key]) for key in keys if key in holder)


def when(holder: Json, *at: str | int) -> Iterator[Site]:
    """Yield the condition of a `condition` step or of a case."""
    if isinstance(holder, dict) and "when" in holder:
        yield Site("condition", (*at, "when"), holder["when"])


def trigger(config: Config) -> Iterator[Site]:
    """Yield the sites of any kind of trigger."""
    if config.get("condition") is not None:
        yield Site("condition", ("condition",), config["condition"])
    match config:
        case {"trigger": "schedule", "for_each": {"where": where}} if _is_given(where):
            yield Site("condition", ("for_each", "where"), where)
        case {"trigger": "webhook", "subject": {"value": value}} if form_of(value):
            yield Site("request", ("subject", "value"), value)


def end(config: Config) -> Iterator[Site]:
    """Yield an instance's result, or the input that it starts over with."""
    yield from values(config, ["reason", "output"])
    if isinstance(restart := config.get("restart"), dict):
        yield from values(restart, ["input"], ("restart",))


def branch(config: Config) -> Iterator[Site]:
    """Yield the condition of each case."""
    for index, case in _items(config.get("cases")):
        yield from when(case, "cases", index)


def loop(config: Config) -> Iterator[Site]:
    """Yield the nodes that reset a loop."""
    for index, name in _items(config.get("reset_on")):
        yield Site("node", ("reset_on", index), name)


def wait(config: Config) -> Iterator[Site]:
    """Yield the sites of any form of wait."""
    yield from values(config, ["timeout", "until", "poll"])
    if "condition" in config:
        yield Site("condition", ("condition",), config["condition"]["literal"])
    yield from _listener(config, ())
    events = config.get("events")
    for outcome, listener in events.items() if isinstance(events, dict) else ():
        if form_of(listener):
            yield Site("value", ("events", outcome), listener)
        elif isinstance(listener, dict):
            yield from _listener(listener, ("events", outcome))


def approval(config: Config) -> Iterator[Site]:
    """Yield the sites of an approval and of its stages."""
    keys = ["rule", "quorum", "expires_in", "continue_on_rejection", "title", "data"]
    yield from values(config, keys)
    yield from _parties(config, PARTY_KEYS["approval"])
    if form_of(config.get("stages")):
        yield from values(config, ["stages"])
    for index, stage in _items(config.get("stages")):
        if form_of(stage):
            yield Site("value", ("stages", index), stage)
        elif isinstance(stage, dict):
            yield from values(stage, ["name", "rule", "quorum"], ("stages", index))
            yield from _parties(stage, ["approvers"], ("stages", index))


def notify(config: Config) -> Iterator[Site]:
    """Yield the sites of a notification."""
    yield from values(config, ["notification", "data"])
    yield from _parties(config, PARTY_KEYS["notify"])


def reassign(config: Config) -> Iterator[Site]:
    """Yield the sites of a reassignment."""
    return _parties(config, PARTY_KEYS["reassign"])


def start_workflow(config: Config) -> Iterator[Site]:
    """Yield a child's input, and its subject's id."""
    yield from values(config, ["input"])
    if isinstance(subject := config.get("subject"), dict):
        yield from values(subject, ["id"], ("subject",))


def parallel(config: Config) -> Iterator[Site]:
    """Yield the input of each branch."""
    for name, child in children_of("parallel", config).items():
        yield from values(child, ["input"], ("branches", name))


def _items(raw: Json) -> Iterable[tuple[int, Json]]:
    return enumerate(raw) if isinstance(raw, list) else ()


def _is_given(where: Json) -> bool:
    return as_object(where) not in (None, {})


def _listener(listener: Config, at: Location) -> Iterator[Site]:
    yield from values(listener, ["event", "correlation", "match", "since"], at)
    if _is_given(listener.get("where")):
        yield Site("filter", (*at, "where"), listener["where"])
    if isinstance(since := listener.get("since"), dict) and "node" in since:
        yield Site("node", (*at, "since", "node"), since["node"])


def _parties(holder: Config, keys: Iterable[str], at: Location = ()) -> Iterator[Site]:
    for key in keys:
        if form_of(holder.get(key)):
            yield from values(holder, [key], at)
        for index, party in _items(holder.get(key)):
            place = (*at, key, index)
            if form_of(party):
                yield Site("value", place, party)
            elif isinstance(party, dict):
                yield from values(party, ["id", "role", "weight"], place)
                if party.get("kind") == "role":
                    yield Site("role", place, party)
