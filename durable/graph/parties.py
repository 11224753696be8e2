"""Parties: the people and groups that a step concerns."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from durable.graph.fields import Name, NullIfAbsent, Part, key_rule
from durable.graph.wording import listed, show
from durable.payloads import Json, check_id

_KEY_OF_KIND = {"user": "id", "role": "role", "triggered_by": None}


def _user_ids(raw: Json) -> tuple[str, ...]:
    given = raw if isinstance(raw, list | tuple) else [raw]
    for item in given:
        if isinstance(item, bool | dict | list):
            raise ValueError(f"a user id is text or a number, not {show(item)}.")
    ids = (check_id(item, "a user id") for item in given if item != "")
    return tuple(dict.fromkeys(user for user in ids if user is not None))


class Party(Part):
    """A party once its references are resolved. A `field` party has become a `user` by then."""

    kind: Literal["user", "role", "triggered_by"]
    ids: Annotated[tuple[str, ...], BeforeValidator(_user_ids)] = Field((), alias="id")
    role: NullIfAbsent[Name] = None
    weight: Annotated[Decimal, Field(gt=0, max_digits=24)] = Decimal(1)

    @model_validator(mode="before")
    @classmethod
    def _keys_fit_kind(cls, raw: Json) -> Json:
        if not isinstance(raw, dict) or not isinstance(kind := raw.get("kind"), str):
            return raw
        if kind == "field":
            raise key_rule(
                'a "field" party is written in the graph itself, as '
                '{"kind": "field", "field": "subject.manager"}.'
            )
        if kind not in _KEY_OF_KIND:
            kinds = listed([*_KEY_OF_KIND, "field"])
            raise key_rule(f"{show(kind)} is not a kind of party. Use one of {kinds}.")
        needed = _KEY_OF_KIND[kind]
        if needed and needed not in raw:
            raise key_rule(f'a "{kind}" party needs the key "{needed}".')
        if stray := [key for key in ("id", "role") if key in raw and key != needed]:
            raise key_rule(f'a "{kind}" party takes no {listed(stray)}.')
        return raw


def expand_parties(raw: Json) -> Json:
    """Turn each `field` party of a list into a user whose id is a reference to that field."""
    return [_expand_party(party) for party in raw] if isinstance(raw, list) else raw


def _expand_party(raw: Json) -> Json:
    match raw:
        case {"kind": "field", "field": str(path), **rest} if "id" not in rest:
            return {"kind": "user", "id": {"ref": path}, **rest}
    return raw
