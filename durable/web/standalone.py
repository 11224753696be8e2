"""The app on a port of its own, for whoever holds one token."""

import hashlib
import hmac
from collections.abc import Collection
from ipaddress import ip_address

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from durable.client.client import Client
from durable.web.access import Caller
from durable.web.app import create_app
from durable.web.errors import answer
from durable.web.headers import HEADERS
from durable.web.hooks import Hooks
from durable.web.problems import Refusal


class Standalone:
    """Serves the dashboard and the API to the token's holder as `caller`, and `/hooks` to all.

    `hosts` are the names that it answers to, besides "localhost" and numeric addresses.
    """

    def __init__(self, client: Client, token: str, caller: Caller, hosts: Collection[str]) -> None:
        self._token = token
        self._caller = caller
        self._hosts = {"localhost", *(host.lower() for host in hosts)}
        # A browser sends a cookie to every port of its host, so it must not be the token itself.
        self._session = hmac.new(token.encode(), b"session", hashlib.sha256).hexdigest()
        self._app = create_app(client, authenticate=self._authenticate)
        self._hooks = Hooks(client)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = await self._choose(Request(scope)) if scope["type"] == "http" else self._app
        await app(scope, receive, send)

    async def _choose(self, request: Request) -> ASGIApp:
        path = request.scope["path"]
        if path.startswith("/hooks/"):  # They are signed, and often come through a tunnel.
            return self._hooks
        if not self._answers_to(request.headers.get("host", "")):
            message = "This server does not go by that name. Add it with --allow-host."
            return await answer(request, Refusal(403, "unknown_host", message))
        if path == "/" and _same(request.query_params.get("token", ""), self._token):
            return self._sign_in(request)
        return self._app

    def _answers_to(self, host: str) -> bool:
        """Any site can point a name of its own at this machine, but it cannot be an address."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        try:
            ip_address(name)
        except ValueError:
            return name.lower() in self._hosts
        return True

    def _sign_in(self, request: Request) -> Response:
        response = RedirectResponse("/", 303, HEADERS)
        # Not "strict", which a browser would hold back after a link from another page.
        response.set_cookie(
            _cookie_name(request),
            self._session,
            httponly=True,
            samesite="lax",
            secure=request.scope["scheme"] == "https",
        )
        return response

    async def _authenticate(self, request: Request) -> Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            known = _same(token.strip(), self._token)
        else:
            known = _same(request.cookies.get(_cookie_name(request), ""), self._session)
        if not known:
            raise Refusal(
                401,
                "unauthenticated",
                "Open the link that the command printed, or send its token as "
                "Authorization: Bearer TOKEN.",
                {"WWW-Authenticate": "Bearer"},
            )
        return self._caller


def _cookie_name(request: Request) -> str:
    """One for each port, so that two servers on a machine do not sign each other's users out."""
    _, port = request.scope.get("server") or (None, None)
    return f"durable_{port}"


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
