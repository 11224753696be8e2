"""HTTP: ASGI apps that a host can mount."""

from importlib import import_module
from typing import TYPE_CHECKING

# A name is imported when it is first used, so that one app never needs another's packages.
if TYPE_CHECKING:
    from durable.web.access import Caller as Caller
    from durable.web.app import create_app as create_app
    from durable.web.hooks import Hooks as Hooks

_HOMES = {
    "Caller": "durable.web.access",
    "Hooks": "durable.web.hooks",
    "create_app": "durable.web.app",
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
