"""Making up whole values: what a schema promises, and what the graph will read."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from durable.dry_runs import schemas
from durable.dry_runs.demands import Demand
from durable.dry_runs.origins import EACH, Place
from durable.dry_runs.wants import Want
from durable.graph.paths import MISSING, Keys, as_index, child
from durable.graph.schemas import Known, choices_of, types_of
from durable.payloads import Json

_ITEMS = 2
_MOST_ITEMS = 100
_MOST_PARTS = 20_000
_DEEPEST = 24
_OPTIONAL_DEPTH = 3  # Below this only what is required or read is made, so that recursion ends.
_UNASKED = Demand()


def make_up(known: Known, demand: Demand, label: str, start: datetime) -> Json:
    """Return a value of a type that meets a demand. With neither to go by, it is None."""
    if demand == _UNASKED and _says_nothing(known):
        return None
    return _Maker(start).value(known, demand, label, 0)


def best(known: Known, offers: Iterable[Json], wants: Sequence[Want]) -> list[Json]:
    """List values that fit a type, by how well they meet wants. The first want counts most."""
    near = (value for want in wants for value in want.candidates())
    named = (value for option in known.alternatives() for value in choices_of(option))
    fitted = [v for each in [*near, *named] if (v := schemas.fit(known, each)) is not MISSING]
    return sorted([*offers, *fitted], key=lambda v: [want.miss(v) for want in wants])


def pinned(value: Json, holder: str, pins: Mapping[Place, Json]) -> Json:
    """Return a sample with the values that an exploration has chosen for places in it."""
    for place, chosen in pins.items():
        if place.holder == holder:
            value = _graft(value, place.keys, chosen)
    return value


def _says_nothing(known: Known) -> bool:
    return not (known.kinds() or known.choices() or known.keys())


def _graft(value: Json, keys: Keys, new: Json) -> Json:
    if not keys:
        return new
    if isinstance(value, list):
        index = as_index(keys[0])
        return [
            _graft(item, keys[1:], new) if keys[0] == EACH or position == index else item
            for position, item in enumerate(value)
        ]
    if keys[0] == EACH:
        return [_graft(None, keys[1:], new)]
    rest = value if isinstance(value, dict) else {}
    return rest | {keys[0]: _graft(child(rest, keys[0]), keys[1:], new)}


class _Maker:
    def __init__(self, start: datetime) -> None:
        self._start = start
        self._parts = 0

    def value(self, known: Known, demand: Demand, label: str, depth: int) -> Json:
        self._parts += 1
        if depth > _DEEPEST or self._parts > _MOST_PARTS:
            return None
        if demand is _UNASKED and known.schema is True and depth == 1:
            return None  # Such as the payload of an event that nothing reads.
        if demand.fits and _says_nothing(known):
            known = demand.fits
        options = known.alternatives()
        nullable = any("null" in types_of(each) for each in options)
        if nullable and demand is _UNASKED and depth >= _OPTIONAL_DEPTH:
            return None
        option = next((o for o in options if o.get("type") != "null"), options[0])
        kinds = known.kinds() or {"array", "object", "string"}
        indexed = any(key == EACH or as_index(key) is not None for key in demand.keys)
        if "array" in kinds and (indexed or len(kinds) == 1):
            made = self._list(known, option, demand, label, depth)
        elif "object" in kinds and (demand.keys or known.keys() or len(kinds) == 1):
            made = self._object(known, demand, label, depth)
        else:
            made = self._scalar(known, option, demand, label)
        return best(known, [made], demand.wants)[0] if demand.wants and not demand.keys else made

    def _scalar(self, known: Known, option: dict[str, Json], demand: Demand, label: str) -> Json:
        # The step that takes it may know more, as that this text is a duration.
        if demand.fits and option.keys() <= {"type", "title", "description"}:
            wanted = self.value(demand.fits, Demand(), label, _DEEPEST)
            if (fitted := schemas.fit(known, wanted)) is not MISSING:
                return fitted
        return schemas.scalar(option, label, self._start)

    def _object(self, known: Known, demand: Demand, label: str, depth: int) -> Json:
        required = [key for option in known.alternatives() for key in option.get("required", ())]
        keys = [*(known.keys() if depth < _OPTIONAL_DEPTH else ()), *required, *demand.keys]
        return {
            key: self.value(inner, demand.keys.get(key, _UNASKED), f"{label}.{key}", depth + 1)
            for key in dict.fromkeys(keys)
            if (inner := known.child(key))
        }

    def _list(
        self, known: Known, option: dict[str, Json], demand: Demand, label: str, depth: int
    ) -> Json:
        fixed = [Known(s, known.document, known.closed) for s in option.get("prefixItems", ())]
        read = [index + 1 for key in demand.keys if (index := as_index(key)) is not None]
        usual = len(fixed) or (_ITEMS if depth < _OPTIONAL_DEPTH or EACH in demand.keys else 0)
        if option.get("uniqueItems"):
            usual = min(usual, 1)  # Made-up items may all be the same.
        count = max(usual, int(option.get("minItems", 0)), *read)
        each = demand.keys.get(EACH, _UNASKED)
        return [
            self.value(
                fixed[index] if index < len(fixed) else known.child("0") or Known(),
                _both(demand.keys.get(str(index), _UNASKED), each),
                f"{label}.{index}",
                depth + 1,
            )
            for index in range(min(count, int(option.get("maxItems", count)), _MOST_ITEMS))
        ]


def _both(one: Demand, other: Demand) -> Demand:
    if one is _UNASKED or other is _UNASKED:
        return other if one is _UNASKED else one
    keys = {
        key: _both(one.keys.get(key, _UNASKED), other.keys.get(key, _UNASKED))
        for key in [*one.keys, *other.keys]
    }
    return Demand(keys, one.fits or other.fits, one.wants + other.wants)
