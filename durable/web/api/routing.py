"""How a route reads its request: strictly, so that no mistake passes for something else."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Header, Path
from fastapi.routing import APIRoute

from durable.errors import InvalidInput, did_you_mean
from durable.json_text import parse_json
from durable.payloads import Json
from durable.web.paths import decode_parameters
from durable.web.problems import Refusal


class Route(APIRoute):
    """Refuses a query that it would partly ignore, and a body that is not faithful JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        parameters = get_flat_params(self.dependant)
        known = [p.alias for p in parameters if not isinstance(p.field_info, Header | Path)]

        async def checked(request: Request) -> Response:
            decode_parameters(request)
            _check_query(request, known)
            read = _JsonRequest(request.scope, request.receive)
            await read.parse()
            return await handle(read)

        return checked


def section(tag: str) -> APIRouter:
    """Return a router for one part of the API."""
    return APIRouter(route_class=Route, tags=[tag])


class _JsonRequest(Request):
    """Parses before FastAPI asks, which would turn any refusal into a 400 with no cause."""

    _value: Json = None

    async def parse(self) -> None:
        if self.method == "POST" and (body := await self.body()):
            kind = self.headers.get("content-type", "").partition(";")[0].strip().lower()
            if kind != "application/json":
                message = "Send the body as JSON, with Content-Type: application/json."
                raise Refusal(415, "unsupported_media_type", message)
            self._value = parse_json(body, "The body")

    async def json(self) -> Json:
        return self._value


def _check_query(request: Request, known: list[str]) -> None:
    for name in request.query_params:
        if name not in known:
            raise InvalidInput(f'This takes no parameter "{name:.60}".{did_you_mean(name, known)}')
        if len(request.query_params.getlist(name)) > 1:
            raise InvalidInput(f'The parameter "{name}" is given twice. Keep one of the two.')
