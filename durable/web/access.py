"""Who is calling, and what they may do.

`Gate` stands before the whole app, so no route can be left open, and no body is read for a request
that it refuses. A route then asks for `caller: CurrentCaller` and `client: ConfinedClient`.
"""

import inspect
import logging
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Annotated, TypeAlias

from fastapi import Depends
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from durable import payloads
from durable.client.client import Client
from durable.errors import ConfigurationError, InvalidInput
from durable.web.errors import answer
from durable.web.problems import Refusal

log = logging.getLogger("durable.web")

_CALLER, _CLIENT = "durable.caller", "durable.client"


@dataclass(frozen=True, slots=True)
class Caller:
    """Who a request is from. Changes are recorded as made by `user`.

    With an `owner`, whatever belongs to another does not exist; with None, every tenant's does.
    Without `may_write`, only GET and HEAD are answered.
    """

    user: str
    owner: str | None
    may_write: bool

    def __post_init__(self) -> None:
        try:
            payloads.check_name(self.user, "A Caller's user")
            if self.owner is not None:
                payloads.check_name(self.owner, "A Caller's owner")
        except InvalidInput as error:
            raise ConfigurationError(str(error)) from None
        if not isinstance(self.may_write, bool):  # A header's "false" would read as true.
            raise ConfigurationError(f"may_write is True or False, not {self.may_write!r:.60}.")


Authenticate: TypeAlias = Callable[[Request], Caller | Awaitable[Caller | None] | None]


@dataclass(frozen=True, slots=True)
class Gate:
    """Lets a request through only if it has a caller, who may do what it asks."""

    app: ASGIApp
    client: Client
    authenticate: Authenticate
    trusted_origins: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
            return
        if scope["type"] == "http":
            request = Request(scope)
            try:
                caller = scope[_CALLER] = await self._admit(request)
                owner = caller.owner
                scope[_CLIENT] = self.client if owner is None else self.client.for_owner(owner)
            except Exception as error:
                refusal = await answer(request, error)
                await refusal(scope, receive, send)
                return
        await self.app(scope, receive, send)

    async def _admit(self, request: Request) -> Caller:
        caller = await self._identify(request)
        if request.method not in ("GET", "HEAD"):
            _check_writer(caller)
            if request.headers.get("origin") not in self.trusted_origins:
                _check_site(request.headers)
            log.info("%r asks for %s %s", caller.user, request.method, request.scope["path"])
        return caller

    async def _identify(self, request: Request) -> Caller:
        found: object
        if inspect.iscoroutinefunction(self.authenticate):
            found = self.authenticate(request)
        else:
            found = await run_in_threadpool(self.authenticate, request)
        if inspect.isawaitable(found):
            found = await found
        if found is None:
            message = "This needs credentials, and none that are valid were sent."
            raise Refusal(401, "unauthenticated", message, {"WWW-Authenticate": "Bearer"})
        if not isinstance(found, Caller):
            raise ConfigurationError(
                f"authenticate must return a Caller or None, not a {type(found).__name__}."
            )
        return found


def _check_writer(caller: Caller) -> None:
    if not caller.may_write:
        raise Refusal(403, "read_only", f'This is for writers, and "{caller.user}" may only read.')


def _check_site(headers: Headers) -> None:
    """Refuse a change that another site's page may have made a signed-in browser send."""
    if site := headers.get("sec-fetch-site"):
        ours = site in ("same-origin", "none")  # Another port or subdomain is "same-site".
    elif origin := headers.get("origin"):
        ours = origin.partition("://")[2] == headers.get("host")
    else:
        # A program, unless an old browser or a proxy left both out. No page can add JSON's type
        # or a token to a request for another site without that site's leave.
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        token = headers.get("authorization", "").lower().startswith("bearer ")
        ours = token or kind == "application/json" or not (kind or "cookie" in headers)
    if not ours:
        raise Refusal(
            403,
            "cross_site",
            "A change must come from this site's own pages, or from a program that sends "
            "Content-Type: application/json.",
        )


async def current_caller(request: Request) -> Caller:
    """Return the caller that the gate let in."""
    caller: Caller = request.scope[_CALLER]
    return caller


async def confined_client(request: Request) -> Client:
    """Return a client that reaches only what the caller may."""
    client: Client = request.scope[_CLIENT]
    return client


CurrentCaller: TypeAlias = Annotated[Caller, Depends(current_caller)]
ConfinedClient: TypeAlias = Annotated[Client, Depends(confined_client)]


async def _writers_only(caller: CurrentCaller) -> None:
    _check_writer(caller)


WRITERS_ONLY = Depends(_writers_only)
"""For a GET whose answer would let a reader make changes."""
