"""References and conditions as Python expressions, and any Python value as the format's JSON.

An expression has no value while the graph is built. So whatever Python would quietly do with it,
such as testing its truth or making it text, is refused.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NoReturn, TypeAlias

from durable.errors import Finding, InvalidGraph, InvalidInput
from durable.graph.durations import Duration, parse_duration
from durable.graph.paths import parse_path
from durable.graph.values import form_of
from durable.payloads import Json, encode, to_payload

_NO_TRUTH = (
    "has no truth value until an instance runs. In place of `if`, write `with g.when(...)`. In "
    "place of `and`, `or`, `not`, `in` and `a < x < b`, write &, |, ~, .is_in() and .between()."
)
_NO_TEXT = 'has no text until an instance runs. In place of an f-string, write g.format("{}", x).'
_NO_ITEMS = "has no items until an instance runs. Use g.map(...), .contains() or .is_empty()."
_NO_HASH = "cannot be a key, or be looked for in a set. Use .is_in([...])."
_NO_SUMS = "cannot be computed with. Compute in a step, or join text with g.format(...)."
_NO_JOIN = "is no condition. Put each comparison in brackets, as in (a > 1) & b.is_true()."


def refuse(message: str, node: str | None = None, code: str = "invalid_structure") -> NoReturn:
    """Raise the error for a misuse of the builder."""
    raise InvalidGraph([Finding(code, node, "", message)]) from None


@contextmanager
def refusing() -> Iterator[None]:
    """Report a bad value as a fault of the graph."""
    try:
        yield
    except InvalidInput as error:
        refuse(str(error))


def _never(why: str) -> Callable[..., NoReturn]:
    return lambda self, *_, **__: refuse(f"{self!r} {why}")


class HasOutput:
    """A node, which is easily passed where its output was meant."""


class _Deferred:
    """Its attributes begin with an underscore, to leave every other name to the user's fields."""

    __slots__ = ("_graph", "_json")

    def __init__(self, graph: object, json: Json) -> None:
        self._graph = graph
        self._json = json

    def __repr__(self) -> str:
        return f"<{encode(self._json)}>"

    def _for(self, graph: object) -> Json:
        if graph is not self._graph:
            refuse(
                f"{self!r} belongs to another graph. A child sees only its own data, so pass it "
                "what it needs through `input`."
            )
        return self._json

    __bool__ = _never(_NO_TRUTH)
    __str__ = __format__ = _never(_NO_TEXT)


class Condition(_Deferred):
    """A comparison of a reference. Join conditions with `&` and `|`, and negate one with `~`."""

    __slots__ = ()

    def __and__(self, other: "Condition") -> "Condition":
        return self._join("all", other)

    def __or__(self, other: "Condition") -> "Condition":
        return self._join("any", other)

    def __invert__(self) -> "Condition":
        return Condition(self._graph, {"not": self._json})

    def ignoring_case(self) -> "Condition":
        """Return this comparison, made without regard to upper and lower case."""
        if "field" not in self._json:
            refuse("ignoring_case() goes on each comparison, before &, | or ~.")
        return Condition(self._graph, self._json | {"case": "insensitive"})

    def _join(self, join: str, other: object) -> "Condition":
        sides = self._json, condition_json(other, self._graph)
        return Condition(self._graph, {join: [c for s in sides for c in s.get(join, [s])]})


class Expression(_Deferred):
    """A value that is worked out when its step runs."""

    __slots__ = ()

    __iter__ = __len__ = __contains__ = _never(_NO_ITEMS)
    __and__ = __or__ = __rand__ = __ror__ = __invert__ = _never(_NO_JOIN)
    __radd__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _never(_NO_SUMS)
    __floordiv__ = __mod__ = __neg__ = __int__ = __float__ = __round__ = _never(_NO_SUMS)

    def __add__(self, other: Any) -> "Expression":
        refuse(f"{self!r} {_NO_SUMS}")

    __sub__ = __add__

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Reference):
            return NotImplemented
        refuse(f"{self!r} cannot be tested: a comparison needs a plain reference on one side.")

    __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__
    __hash__ = _never(_NO_HASH)


DurationValue: TypeAlias = timedelta | float | str | Mapping[str, Any] | Expression


class Reference(Expression):
    """A path, such as `g.input.items[0].sku`. Comparing it makes a `Condition`.

    Write `ref["name"]` for a field that is no identifier, or has the name of a method here.
    """

    __slots__ = ("_path",)

    def __init__(self, graph: object, path: str) -> None:
        super().__init__(graph, {"ref": path})
        self._path = path

    def __repr__(self) -> str:
        return f"<{self._path}>"

    def __getattr__(self, name: str) -> "Reference":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: str | int) -> "Reference":
        usable = key >= 0 if type(key) is int else isinstance(key, str) and key and "." not in key
        if not usable:
            refuse(f"a path goes on by a name with no dots, or an index from 0, not {key!r:.60}.")
        return Reference(self._graph, f"{self._path}.{key}")

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            refuse(f"{self!r} cannot be assigned to. Use g.set(...) or g.set_field(...).")
        super().__setattr__(name, value)

    __call__ = _never("is a field, and cannot be called. Compute in a step.")
    __hash__ = _never(_NO_HASH)

    def or_else(self, default: object) -> Expression:
        """Return this reference with a default for a missing path. Null is not missing."""
        return Expression(self._graph, self._json | {"default": value_json(default, self._graph)})

    def __eq__(self, other: object) -> Condition:  # type: ignore[override]
        return self._compare("equals", other)

    def __ne__(self, other: object) -> Condition:  # type: ignore[override]
        return self._compare("not_equals", other)

    def __gt__(self, other: object) -> Condition:
        return self._compare("gt", other)

    def __ge__(self, other: object) -> Condition:
        return self._compare("gte", other)

    def __lt__(self, other: object) -> Condition:
        return self._compare("lt", other)

    def __le__(self, other: object) -> Condition:
        return self._compare("lte", other)

    def is_in(self, values: object) -> Condition:
        """Whether it equals an item of a list."""
        return self._compare("in", values)

    def contains(self, part: object) -> Condition:
        """Whether it is text that holds `part`, or a list with an item equal to it."""
        return self._compare("contains", part)

    def between(self, lowest: object, highest: object) -> Condition:
        """Whether it lies in a range, ends included."""
        return self._compare("between", [lowest, highest])

    def is_before(self, moment: object) -> Condition:
        """Whether it is an earlier date or instant."""
        return self._compare("before", moment)

    def is_after(self, moment: object) -> Condition:
        """Whether it is a later date or instant."""
        return self._compare("after", moment)

    def is_true(self) -> Condition:
        """Whether it is the boolean true."""
        return self._compare("equals", True)

    def is_empty(self) -> Condition:
        """Whether it is missing, null, "" or []."""
        return Condition(self._graph, {"field": self._path, "op": "empty"})

    def _compare(self, op: str, other: object) -> Condition:
        if other is None:
            refuse(f"comparing {self!r} with None always gives one answer. Use .is_empty().")
        value = value_json(other, self._graph)
        return Condition(self._graph, {"field": self._path, "op": op, "value": value})


class Now(Reference):
    """The time at which a step runs. Add a duration to it, or subtract one."""

    __slots__ = ()

    def __add__(self, duration: DurationValue) -> Expression:
        return Expression(self._graph, {"relative": value_json(duration, self._graph)})

    def __sub__(self, duration: timedelta | float | str | Mapping[str, Any]) -> Expression:
        with refusing():
            text = parse_duration(duration).text
        return self + (text[1:] if text.startswith("-") else f"-{text}")


def value_json(value: object, graph: object) -> Json:
    """Write a value of `graph`. Data that looks like a reference is escaped, and so stays data."""
    match value:
        case Expression():
            return value._for(graph)
        case Condition():
            refuse(f"{value!r} is a condition, not a value. Choose with `with g.when(...)`.")
        case timedelta() | Duration():
            return parse_duration(value).text
        case list() | tuple():
            return [value_json(item, graph) for item in value]
        case Mapping():
            return _escaped(value, {key: value_json(item, graph) for key, item in value.items()})
    if isinstance(getattr(value, "__self__", None), Reference):
        name = getattr(value, "__name__", "")
        refuse(f'{name} is a method of references. For a field of that name, write ["{name}"].')
    if isinstance(value, HasOutput):
        refuse(f"{value!r} is no value. Write its .output.")
    plain = literal_json(value)
    return value_json(plain, graph) if isinstance(plain, dict | list) else plain


def literal_json(value: object) -> Json:
    """Write a value at a place where nothing is resolved."""
    with refusing():
        return to_payload(value, "this value")


def _escaped(given: Mapping[Any, object], written: dict[str, Json]) -> Json:
    form = "ref" if isinstance(written.get("ref"), str) else form_of(written)
    if form in ("ref", "format"):
        return written | {form: {"literal": written[form]}}
    return {"literal": literal_json(given)} if form else written


def condition_json(condition: object, graph: object) -> Json:
    """Write a condition of `graph`."""
    if not isinstance(condition, Condition):
        refuse(
            f"{condition!r:.60} is no condition. Compare a reference, as in g.input.n > 1, "
            "g.input.urgent.is_true() or g.input.note.is_empty()."
        )
    return condition._for(graph)


def path_of(reference: object, graph: object) -> str:
    """Return the path of a plain reference of `graph`."""
    if not isinstance(reference, Reference):
        refuse(f"this takes a plain reference, such as g.subject.state, not {reference!r:.60}.")
    with refusing():
        return parse_path(reference._for(graph)["ref"]).text
