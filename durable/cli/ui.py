"""`durable ui`, and the web server that `durable dev` shares with it."""

import asyncio
import errno
import secrets
import socket
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib.util import find_spec
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import quote

from cyclopts import Parameter

from durable import payloads
from durable.cli import terminal
from durable.cli.arguments import AppName, login_name, read_app
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.client.client import Client
from durable.errors import ConfigurationError
from durable_worker.logs import configure_logging
from durable_worker.stopping import STOP_SIGNALS

_WEB_EXTRA = ("fastapi", "uvicorn", "jinja2", "fast_sugiyama", "watchfiles")
_SHORTEST_PUBLIC_TOKEN = 16
_GRACE_SECONDS = 1  # A request that waits for a result would otherwise hold up the exit.


@Parameter(name="*", group="Web")
@dataclass(frozen=True, kw_only=True)
class Site:
    """Where the dashboard is served, and to whom."""

    port: int = 8700
    """0 takes any free one."""
    host: str = "127.0.0.1"
    """The address to listen on. Beyond this machine, put TLS in front."""
    token: Annotated[str, Parameter(env_var="DURABLE_UI_TOKEN", show_default=False)] = field(
        default_factory=secrets.token_urlsafe, repr=False
    )
    """What callers must present. By default, a new random one."""
    user: Annotated[str, Parameter(show_default=False)] = field(default_factory=login_name)
    """The user that changes and approvals are made as. By default, your login name."""
    read_only: bool = False
    """Refuse every change."""
    allow_host: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    """A name to answer to, besides localhost and --host. Repeat it for each."""

    def listen(self) -> socket.socket:
        """Check the options, and take the port."""
        if missing := [name for name in _WEB_EXTRA if not find_spec(name)]:
            raise ConfigurationError(
                f"This command needs the web extra, and {missing[0]} is not installed. "
                "Install it as in: pip install '/path/to/the/clone[web]'"
            )
        payloads.check_name(self.user, "--user")
        if not self.token or not all("!" <= character <= "~" for character in self.token):
            raise ConfigurationError("--token must be printable ASCII, with no spaces.")
        listener = self._bind()
        if not _is_local(listener) and len(self.token) < _SHORTEST_PUBLIC_TOKEN:
            listener.close()
            raise ConfigurationError(
                f"Other machines can reach {self.host}, so --token must have at least "
                f"{_SHORTEST_PUBLIC_TOKEN} characters. Leave it out for a random one."
            )
        return listener

    def announce(self, listener: socket.socket) -> None:
        """Print the link that signs a browser in."""
        address, port, *_ = listener.getsockname()
        host = "localhost" if ip_address(address).is_unspecified else self.host
        origin = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        terminal.say(f"{origin}/?token={quote(self.token, safe='')}")
        terminal.note(f"Open that link. The API is at {origin}/api/v1, with that token as Bearer.")
        if not _is_local(listener):
            terminal.note("Other machines can reach this, and plain HTTP shows them the token.")

    async def serve(self, client: Client, listener: socket.socket, stop: asyncio.Event) -> None:
        """Answer requests until `stop` is set."""
        import uvicorn

        from durable.web.access import Caller
        from durable.web.standalone import Standalone

        class Server(uvicorn.Server):
            def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
                return nullcontext()

            async def on_tick(self, counter: int) -> bool:
                return stop.is_set() or await super().on_tick(counter)

        caller = Caller(self.user, client.owner, may_write=not self.read_only)
        config = uvicorn.Config(
            Standalone(client, self.token, caller, [self.host, *self.allow_host]),
            http="h11",  # httptools, which it would prefer, puts no limit on a header's size.
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,  # The link's query holds the token.
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        await Server(config).serve([listener])

    def _bind(self) -> socket.socket:
        if not (self.host and 0 <= self.port < 2**16):
            raise ConfigurationError("--host must not be empty, and --port is from 0 to 65535.")
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family)
        except (OSError, TypeError, ValueError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise ConfigurationError(
                    f"The port {self.port} is taken. Stop what has it, or choose another with "
                    "--port."
                ) from None
            raise ConfigurationError(
                f"Cannot listen on {self.host}:{self.port}: {error}. Check --host and --port."
            ) from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener


async def ui(
    *, app: AppName = None, site: Site | None = None, target: Target = DEFAULT_TARGET
) -> None:
    """Serve the dashboard, the HTTP API under /api/v1, and webhooks under /hooks."""
    site = site or Site()
    configure_logging("text", "info")
    with site.listen() as listener:
        async with target.connect(read_app(app) if app else None) as client:
            await client.definitions.list(limit=1)  # A wrong URL is told now, not on each page.
            stop = stop_on_signal()
            site.announce(listener)
            await site.serve(client, listener, stop)


def stop_on_signal() -> asyncio.Event:
    """Return an event that SIGTERM and Ctrl-C set."""
    stop = asyncio.Event()
    for number in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def _is_local(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback
