"""A history as one document, with its graph and what it came to, and checking one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from durable.errors import InvalidInput, ReplayMismatch
from durable.graph.reading import GraphLike, naming
from durable.graph.templates import read_template
from durable.graph.wording import dotted
from durable.machine import compatibility
from durable.machine.events import Event
from durable.machine.program import Program
from durable.machine.records import Failure, Status
from durable.machine.replay import fold_stretches, program_of
from durable.payloads import Json, storable


@dataclass(frozen=True, slots=True, kw_only=True)
class Export:
    """`graph` is the first that the history ran on. It holds any later ones itself."""

    schema: Literal["durable.history/v1"]
    id: str
    definition: str
    version: int
    status: Status
    node: str
    output: Json
    failure: Failure | None
    vars: dict[str, Json]
    graph: dict[str, Json]
    history: list[Annotated[Event, Field(discriminator="type")]]


_EXPORTS = TypeAdapter(list[Export], config=ConfigDict(defer_build=True))


def write_export(export: Export) -> dict[str, Json]:
    """Return it as plain JSON."""
    document: dict[str, Json] = _EXPORTS.dump_python([export], mode="json")[0]
    return document


def verify(export: Mapping[str, Json], *, against: "GraphLike | None" = None) -> None:
    """Check, with no database, that what `instance.export()` gave replays to the state it records.

    With `against`, check as well that the instance could be upgraded to that graph. Raises
    `ReplayMismatch`, which says where they part.
    """
    target = None if against is None else read_target(against)
    try:
        (parsed,) = _EXPORTS.validate_python([export])
    except ValidationError as error:
        first = error.errors()[0]
        place = f"At {dotted(first['loc'][1:])}: " if first["loc"][1:] else ""
        raise InvalidInput(
            f"This is not an exported history. {place}{first['msg']}. "
            "`durable history ID` and `instance.export()` write one."
        ) from None
    check(parsed, target)


def read_target(against: GraphLike) -> Program:
    """Compile a graph or a template that has yet to be published."""
    with naming(against):
        return program_of(read_template(against).graph)


def check(export: Export, target: Program | None, *, attempting: bool = False) -> None:
    """Raise `ReplayMismatch` unless it replays to the state that it records, and on `target`."""
    replayed = fold_stretches(program_of(export.graph), export.history)
    for name in ("status", "node", "failure", "output", "vars"):
        recorded, found = getattr(export, name), getattr(replayed.state, name)
        if recorded != found:
            raise ReplayMismatch(
                f"Its {name} is recorded as {_glimpse(recorded)}, but its history replays to "
                f"{_glimpse(found)}."
            )
    if target:
        compatibility.for_upgrade(replayed.program, target, export.history, attempting=attempting)


def _glimpse(value: Json) -> str:
    return storable(json.dumps(value, default=Failure.as_json, ensure_ascii=False), most=200)
