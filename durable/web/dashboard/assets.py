"""The stylesheet, the script and the icon."""

import hashlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

_TYPES = {
    "dashboard.css": "text/css",
    "dashboard.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}

router = APIRouter()


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    """Its address has its `fingerprint`, so a browser may keep it for good."""
    if name not in _TYPES:
        raise HTTPException(404)
    headers = {"cache-control": "private, max-age=31536000, immutable"}
    return Response(_content(name), headers=headers, media_type=_TYPES[name])


@cache
def fingerprint(name: str) -> str:
    """Return what changes when the file does."""
    return hashlib.sha256(_content(name)).hexdigest()[:12]


@cache
def _content(name: str) -> bytes:
    return files(__package__).joinpath("static", name).read_bytes()
