"""Any text as one segment of a path.

A server decodes a path before it is routed, so a key's "%2F" would split it. Here routing sees the
segments still encoded, and each `{parameter}` is decoded afterwards. Write links with `segment`.
"""

import re
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.types import Scope

# Browsers drop the segments "." and ".." however they are encoded, so those get a "~" in front.
_DOTS = re.compile(r"~*\.\.?")


def segment(text: str) -> str:
    """Write a key, or other text, so that a route's parameter receives it unchanged."""
    return f"~{text}" if _DOTS.fullmatch(text) else quote(text, safe="")


def encoded_path(scope: Scope) -> str:
    """Return the request's path, with the segments after the mount's prefix as they were sent."""
    path, root = scope["path"], scope.get("root_path", "")
    prefix = root if f"{path}/".startswith(f"{root}/") else ""
    rest = path[len(prefix) :]
    sent = [unquote(part) for part in (scope.get("raw_path") or b"").split(b"/")]
    tail: list[str] = []
    size = 0
    while sent and size < len(rest):
        tail.append(sent.pop())
        size += len(tail[-1]) + 1
    parts = ["", *reversed(tail)]
    if "/".join(parts) != rest:  # Something on the way has rewritten the path.
        parts = rest.split("/")
    return str(prefix + "/".join(quote(part, safe="") for part in parts))


def decode_parameters(request: Request) -> None:
    """Undo `segment`. Every route does this before it reads a parameter."""
    for name, value in request.path_params.items():
        if isinstance(value, str):
            text = unquote(value)
            request.path_params[name] = text.removeprefix("~") if _DOTS.fullmatch(text) else text
