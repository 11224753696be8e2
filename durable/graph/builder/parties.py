"""Parties: a user's id, a reference to ids, or what `g.role` and its kin return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias
from uuid import UUID

from durable.graph.builder.expressions import Expression, Reference, path_of, value_json
from durable.payloads import Json

User: TypeAlias = str | int | UUID | Expression


@dataclass(frozen=True, slots=True)
class Party:
    """A person or a group, as written."""

    json: dict[str, Json]


Parties: TypeAlias = Party | User | Sequence[Party | User]


def user_json(user: User, graph: object) -> dict[str, Json]:
    """Write the party of a user, or of the users at a path."""
    if isinstance(user, Reference):
        return {"kind": "field", "field": path_of(user, graph)}
    return {"kind": "user", "id": value_json(user, graph)}


def parties_json(parties: Parties | None, graph: object) -> Json:
    """Write one party or several as a list."""
    if parties is None:
        return None
    several = (
        parties if isinstance(parties, Sequence) and not isinstance(parties, str) else [parties]
    )
    return [each.json if isinstance(each, Party) else user_json(each, graph) for each in several]
