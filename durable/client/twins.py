"""Sync twins of the async classes, made by reading them, so that no call is written twice."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial, wraps
from typing import Any, Self

from durable.client.portal import Portal
from durable.store.drivers import Joined

_TWINS: dict[type, type["Twin"]] = {}


class Twin:
    """Stands for an object with async calls. A subclass gets a blocking form of each."""

    _original: Any
    _portal: Portal

    def __init_subclass__(cls, *, of: type) -> None:
        _TWINS[of] = cls
        for name, function in _calls(of).items():
            if name not in vars(cls):
                setattr(cls, name, _blocking(function))

    @classmethod
    def _of(cls, original: object, portal: Portal) -> Self:
        twin = object.__new__(cls)
        twin._original, twin._portal = original, portal
        return twin

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return twinned(getattr(self._original, name), self._portal)

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *(name for name in dir(self._original) if name[0] != "_")}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Twin) and other._original == self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return f"<sync {repr(self._original).strip('<>')}>"


@cache
def needs_twin(kind: type) -> bool:
    """Say whether this is one of the library's classes with async calls."""
    return kind.__module__.startswith("durable.") and any(
        inspect.iscoroutinefunction(call) or inspect.isasyncgenfunction(call)
        for call in _calls(kind).values()
    )


def _calls(kind: type) -> dict[str, Callable[..., Any]]:
    members = inspect.getmembers_static(kind, inspect.isfunction)
    return {name: function for name, function in members if not name.startswith("_")}


def twinned(value: Any, portal: Portal) -> Any:
    """Return a value as sync code should get it."""
    kind: type = type(value)
    first: type = type(value[0]) if kind is list and value else object
    if needs_twin(first):
        return [twinned(item, portal) for item in value]
    if inspect.isasyncgen(value):
        return _iterate(value, portal)
    if not needs_twin(kind):
        return value
    twin: type[Twin] = _TWINS.get(kind) or type(f"Sync{kind.__name__}", (Twin,), {}, of=kind)
    return twin._of(value, portal)


def _iterate(items: AsyncIterator[Any], portal: Portal) -> Iterator[Any]:
    # One that is dropped halfway is closed by its loop, as any async generator is.
    with suppress(StopAsyncIteration):
        while True:
            yield twinned(portal.call(lambda _: anext(items)), portal)


def _blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    names = [parameter.name for parameter in parameters]
    iterated = {p.name for p in parameters if "Iterable[" in str(p.annotation)}
    is_async = inspect.iscoroutinefunction(function)

    def prepare(name: str | None, value: object) -> object:
        if isinstance(value, Twin):
            return value._original
        # A queryset or a generator may use the caller's connection, so it is read on this thread.
        if name in iterated and isinstance(value, Iterable):
            return value if isinstance(value, str | bytes | Mapping) else list(value)
        return value

    @wraps(function)
    def call(self: Twin, /, *args: object, **options: object) -> Any:
        by_place = iter(names)
        given = [prepare(next(by_place, None), value) for value in args]
        options = {name: prepare(name, value) for name, value in options.items()}
        bound = partial(function, self._original, *given, **options)
        if not is_async:
            answer = bound()
        elif options.get("conn") is None:
            answer = self._portal.call(lambda _: bound())
        else:
            conn = Joined(options["conn"])
            answer = self._portal.call(lambda run_here: bound(conn=conn.through(run_here)))
        return twinned(answer, self._portal)

    return call
