"""What every page needs: its caller, its links, its form, and a template to fill."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from durable.client.client import Client
from durable.errors import InvalidInput
from durable.json_text import parse_json
from durable.payloads import Json
from durable.web.access import Caller, confined_client, current_caller
from durable.web.dashboard import assets, excerpts, wording
from durable.web.errors import as_ours
from durable.web.paths import decode_parameters, segment
from durable.web.problems import problem_of

_MOST_FIELDS = 50

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
)
_templates.globals |= {"fingerprint": assets.fingerprint, "excerpt": excerpts.excerpt}
_templates.filters |= {"glimpse": excerpts.glimpse, **wording.FILTERS}


@dataclass(frozen=True, slots=True)
class Page:
    """One request for a page. Templates know it as `page`."""

    request: Request
    caller: Caller
    client: Client

    def url(self, *parts: str, **query: object) -> str:
        """Return an address under the dashboard's prefix. Empty parameters are left out."""
        root = quote(self.request.scope.get("root_path", "").rstrip("/"))
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{root}/{'/'.join(map(segment, parts))}{'?' * bool(given)}{given}"

    def of_owner(self, owner: str | None) -> Client:
        """Return the client for a tenant that the caller has picked."""
        return self.client.for_owner(owner) if owner else self.client

    async def form(self) -> dict[str, str]:
        """Read the form that was posted."""
        try:
            text = (await self.request.body()).decode()
            return dict(parse_qsl(text, errors="strict", max_num_fields=_MOST_FIELDS))
        except ValueError:
            raise InvalidInput("The body is not a form in UTF-8.") from None

    async def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        """Fill a template, in a thread: the event loop may be the host's, or a worker's."""
        fill = _templates.get_template(f"{template}.html").render
        html = await run_in_threadpool(fill, page=self, **values)
        return HTMLResponse(html.encode(errors="backslashreplace"), status)

    def go(self, *parts: str, **query: object) -> Response:
        """Send the browser to another page, so that reloading repeats no change."""
        return RedirectResponse(self.url(*parts, **query), 303)


async def _current_page(request: Request) -> Page:
    return Page(request, await current_caller(request), await confined_client(request))


CurrentPage: TypeAlias = Annotated[Page, Depends(_current_page)]


class _Route(APIRoute):
    """Shows a browser its error as a page. The script's requests get JSON, as programs do."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            decode_parameters(request)
            try:
                return await handle(request)
            except Exception as error:
                if "text/html" not in request.headers.get("accept", ""):
                    raise
                page = await _current_page(request)
                problem = problem_of(as_ours(error))
                return await page.render("problem", problem.status, problem=problem)

        return handle_or_explain


def page_router(prefix: str = "") -> APIRouter:
    """Return a router for pages."""
    return APIRouter(prefix=prefix, route_class=_Route)


def as_json(value: object) -> Response:
    """Send all of a value that a page shows only the beginning of."""
    return Response(to_json(value, indent=2), media_type="application/json")


def json_field(form: dict[str, str], name: str) -> Json:
    """Read a field that holds JSON. An empty one is null."""
    return parse_json(form.get(name, "").strip() or "null", f"The {name}")


def number_field(text: str | None, name: str) -> int | None:
    """Read a field that holds a whole number, if it is filled in."""
    if text and not (text.isdecimal() and len(text) < 10):
        raise InvalidInput(f"The {name} must be a whole number, not {text!r:.60}.")
    return int(text) if text else None
