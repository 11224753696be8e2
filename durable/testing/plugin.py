"""The pytest plugin. It imports nothing of the engine until a test asks for a fixture."""

import sys
from collections.abc import AsyncIterator, Callable
from inspect import signature
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

from durable import testing

if TYPE_CHECKING:
    from durable.steps.app import App
    from durable.testing.environment import Environment

_LOOP_SCOPES = ("function", "class", "module", "package", "session")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("durable").addoption(
        "--durable-twice",
        action="store_true",
        help="Run every handler twice, as after a crash, to find effects that are not idempotent.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "durable(now=, twice=, remote_webhooks=): the options of durable_env."
    )
    # pytest-asyncio runs only its own fixtures, each on the loop that it was declared for.
    plugin = sys.modules.get("pytest_asyncio")
    if plugin and "loop_scope" in signature(plugin.fixture).parameters:  # From its release 0.24.
        fixtures = ModuleType("durable-asyncio")
        for scope in _LOOP_SCOPES:
            setattr(fixtures, f"_durable_env_{scope}", plugin.fixture(_on_loop(), loop_scope=scope))
        config.pluginmanager.register(fixtures)


@pytest.fixture(scope="session")
def durable_url() -> str:
    """The database of `durable_env`. Override this to name one of your own."""
    return testing.database_url()


@pytest.fixture
def durable_app() -> "App":
    """The app that `durable_env` runs. Override this to return yours."""
    from durable.steps.app import App

    return App()


@pytest.fixture
def durable_env(
    request: pytest.FixtureRequest, durable_app: "App", durable_url: str
) -> "Environment":
    """A `durable.testing.Environment` for `durable_app`, with a schema of its own."""
    marker = request.node.get_closest_marker("asyncio")
    if marker and request.config.pluginmanager.has_plugin("durable-asyncio"):
        runner = marker.kwargs.get("loop_scope") or _default_loop_scope(request.config)
    elif "anyio_backend" in request.fixturenames:
        if request.getfixturevalue("anyio_backend_name") != "asyncio":
            pytest.skip("durable runs on asyncio.")
        runner = "anyio"
    else:
        pytest.fail(
            "durable_env needs an async test. Write it as `async def`, and mark it with "
            "@pytest.mark.anyio or, with pytest-asyncio 0.24 or later, @pytest.mark.asyncio.",
            pytrace=False,
        )
    environment: Environment = request.getfixturevalue(f"_durable_env_{runner}")
    return environment


def _default_loop_scope(config: pytest.Config) -> str:
    try:
        return str(config.getini("asyncio_default_test_loop_scope"))
    except ValueError:  # A release of pytest-asyncio from before this setting.
        return "function"


def _on_loop() -> Callable[..., AsyncIterator["Environment"]]:
    """Return a new function each time, because pytest-asyncio notes its loop on it."""

    async def opened(
        request: pytest.FixtureRequest, durable_app: "App", durable_url: str
    ) -> AsyncIterator["Environment"]:
        options = {"twice": request.config.getoption("durable_twice")}
        for marker in reversed(list(request.node.iter_markers("durable"))):
            if marker.args:
                pytest.fail('Name the options, as in durable(now="2030-01-31").', pytrace=False)
            options |= marker.kwargs
        async with testing.Environment(durable_app, durable_url, **options) as environment:
            yield environment

    return opened


_durable_env_anyio = pytest.fixture(_on_loop(), name="_durable_env_anyio")
