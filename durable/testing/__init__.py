"""The test kit: workflows on a real PostgreSQL, with a clock that the test moves."""

from importlib import import_module
from typing import TYPE_CHECKING

# pytest imports this package in every run, so a name is imported when it is first used.
if TYPE_CHECKING:
    from durable.testing.contexts import context as context
    from durable.testing.databases import database_url as database_url
    from durable.testing.environment import Environment as Environment
    from durable.testing.stubs import Stub as Stub

_HOMES = {
    "Environment": "environment",
    "Stub": "stubs",
    "context": "contexts",
    "database_url": "databases",
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
