"""The configs of `map` and `parallel`, which run child instances.

The models describe a config without its inline graphs, which are never resolved.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StrictBool, field_validator

from durable import limits
from durable.graph.fields import Name, NullIfAbsent, Part, PathKey, as_object, key_rule
from durable.graph.values import form_of
from durable.payloads import Json

_Count = Annotated[int, Field(strict=True, ge=1, le=limits.MAP_ITEMS)]


class MapConfig(Part):
    """One child for each of `items`, or for each `batch` of them, `concurrency` at a time.

    A child's input is `input`, with `item` and `index` added.
    """

    items: list[Json]
    definition: NullIfAbsent[Name] = None
    input: Annotated[dict[str, Json] | None, BeforeValidator(as_object)] = None
    concurrency: _Count = 100
    batch: _Count | None = None
    on_error: Literal["fail", "collect"] = "fail"
    results: StrictBool = True

    @field_validator("items")
    @classmethod
    def _within_the_limit(cls, items: list[Json]) -> list[Json]:
        if len(items) > limits.MAP_ITEMS:
            raise ValueError(
                f"there are {len(items):,} items; the limit for one map is {limits.MAP_ITEMS:,}. "
                "Map over pages of them instead."
            )
        return items


class Branch(Part):
    """One child of a `parallel`."""

    definition: NullIfAbsent[Name] = None
    input: Json = None


class ParallelConfig(Part):
    """Named `branches` that run at once, until `all` have completed or `any` has."""

    branches: Annotated[dict[PathKey, Branch], Field(min_length=1)]
    join: Literal["all", "any"] = "all"

    @field_validator("branches", mode="before")
    @classmethod
    def _written_out(cls, raw: Json) -> Json:
        if form_of(raw):
            raise key_rule('the keys of "branches" are names, so it cannot be a reference.')
        return raw


def children_of(kind: Json, config: Json) -> Mapping[str, dict[str, Json]]:
    """Return the objects that each name a child's `graph` or `definition`, by branch.

    A map's is its config, under "". Any other step has none. The config may be malformed.
    """
    match kind, config:
        case "map", dict():
            return {"": config}
        case "parallel", {"branches": dict(branches)} if not form_of(branches):
            objects = {name: as_object(raw) for name, raw in branches.items()}
            return {name: raw for name, raw in objects.items() if isinstance(raw, dict)}
    return {}


def without_graphs(kind: str, config: dict[str, Json]) -> dict[str, Json]:
    """Return the config of a `map` or a `parallel` with its inline graphs taken out."""
    bare = {
        name: {key: value for key, value in child.items() if key != "graph"}
        for name, child in children_of(kind, config).items()
    }
    if kind == "map":
        return bare[""]
    return config | {"branches": config["branches"] | bare} if bare else config
