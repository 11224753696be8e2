import pytest

from durable import Graph


@pytest.fixture
def start(env):
    """Publishes a graph as "flow", and starts it."""

    async def start(graph, input=None, **options):
        await env.client.publish("flow", graph)
        return await env.client.start("flow", input, **options)

    return start


@pytest.fixture
def g():
    return Graph()
