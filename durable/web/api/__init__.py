"""`/api/v1`: the calls of `Client`, as JSON over HTTP."""

from fastapi import APIRouter

router = APIRouter(prefix="/api/v1")
