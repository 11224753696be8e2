"""Dotted paths into an instance's data, such as `steps.charge.output.items.0`."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Final, TypeAlias

from durable.errors import InvalidInput, did_you_mean
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.scope import Scope
from durable.graph.wording import listed, show
from durable.payloads import Json

MISSING: Final = object()
"""What a path that leads nowhere reads as. It differs from null."""

Reader: TypeAlias = Callable[[Scope], Json]
Keys: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class DataPath:
    """A parsed path. `read(scope)` returns its value, or `MISSING`."""

    text: str
    root: str
    keys: Keys
    read: Reader

    def missing(self, scope: Scope, remedy: str) -> EvaluationError:
        """Return the failure for this path having no value, saying where it breaks off."""
        message = f"The path {show(self.text)} has no value"
        start, keys = _ROOTS[self.root](self.keys)
        value, reached = start(scope), [self.root, *self.keys[: len(self.keys) - len(keys)]]
        if value is MISSING:
            message += f': node "{self.keys[0]}" has no {self.keys[1]} yet.'
        else:
            for key in keys:
                if (inner := child(value, key)) is MISSING:
                    message += f": {show('.'.join(reached))} {_lacks(value, key)}"
                    break
                value = inner
                reached.append(key)
        return EvaluationError(FailureCode.INVALID_REFERENCE, f"{message} {remedy}")


def parse_path(raw: object) -> DataPath:
    """Parse a path, or raise `InvalidInput`."""
    if not isinstance(raw, str):
        raise InvalidInput(f'a path is text such as "input.amount", not {show(raw)}.')
    root, *keys = raw.split(".")
    if root not in _ROOTS:
        raise InvalidInput(
            f"the path {show(raw)} must start with one of {listed(_ROOTS)}."
            + did_you_mean(root, _ROOTS)
        )
    if "" in keys:
        raise InvalidInput(f"the path {show(raw)} has an empty part. Remove the extra dot.")
    return DataPath(raw, root, tuple(keys), _reader(*_ROOTS[root](tuple(keys))))


def as_index(key: str) -> int | None:
    """Return the list index that a key reads as, or None."""
    return int(key) if key.isascii() and key.isdigit() and len(key) < 10 else None


def _reader(start: Reader, keys: Keys) -> Reader:
    if not keys:
        return start

    def read(scope: Scope) -> Json:
        value = start(scope)
        for key in keys:
            value = value.get(key, MISSING) if type(value) is dict else child(value, key)
        return value

    return read


def child(value: Json, key: str) -> Json:
    """Return what an object or a list holds under a key of a path, or `MISSING`."""
    if isinstance(value, dict):
        return value.get(key, MISSING)
    if isinstance(value, list) and (index := as_index(key)) is not None and index < len(value):
        return value[index]
    return MISSING


def _lacks(value: Json, key: str) -> str:
    if isinstance(value, dict):
        return f"has no key {show(key)}.{did_you_mean(key, list(value)[:200])}"
    if isinstance(value, list):
        return f"is a list of length {len(value):,}."
    return f"is {show(value)}."


def _steps(keys: Keys) -> tuple[Reader, Keys]:
    match keys:
        case (node, "output", *_):
            return lambda scope: scope.outputs.get(node, MISSING), keys[2:]
        case (node, "error", *_):
            return lambda scope: scope.errors.get(node, MISSING), keys[2:]
    raise InvalidInput(
        f"the path {show('.'.join(['steps', *keys]))} must start with "
        '"steps.<node>.output" or "steps.<node>.error".'
    )


def _vars(keys: Keys) -> tuple[Reader, Keys]:
    # `vars` changes in place, so a value that holds all of it must hold a snapshot.
    return (attrgetter("vars") if keys else lambda scope: dict(scope.vars)), keys


def _instance(keys: Keys) -> tuple[Reader, Keys]:
    if keys != ("id",):
        raise InvalidInput('the only path under "instance" is "instance.id".')
    return attrgetter("instance_id"), ()


def _now(keys: Keys) -> tuple[Reader, Keys]:
    if keys:
        raise InvalidInput('"now" is an instant, and has no keys.')
    return lambda scope: scope.fact("now"), ()


def _live(root: str, keys: Keys) -> tuple[Reader, Keys]:
    # One fact per field, so that the history holds only what the graph reads.
    name = ".".join([root, *keys[:1]])
    return lambda scope: scope.fact(name), keys[1:]


# Each root takes the keys after it, and gives where to start reading and the keys left to follow.
_ROOTS: dict[str, Callable[[Keys], tuple[Reader, Keys]]] = {
    "input": lambda keys: (attrgetter("input"), keys),
    "trigger": lambda keys: (attrgetter("trigger"), keys),
    "steps": _steps,
    "vars": _vars,
    "subject": lambda keys: _live("subject", keys),
    "owner": lambda keys: _live("owner", keys),
    "instance": _instance,
    "now": _now,
}
