import pytest
from fastapi import FastAPI

from durable import Fail
from durable.web import create_app
from tests.support.web import authenticate, caller, serving


@pytest.fixture
async def http(client):
    """The dashboard under a host's prefix, as "u1"."""
    web = create_app(client, authenticate=authenticate, trace_url="https://t.example/{trace_id}")
    host = FastAPI()
    host.mount("/our ops", web)
    headers = caller() | {"accept": "text/html", "sec-fetch-site": "same-origin"}
    async with serving(host, "/our%20ops", headers=headers, follow_redirects=True) as http:
        yield http


@pytest.fixture
def bank(app):
    """Registers "bank.charge", which fails for good while this list has a message in it."""
    outages = ["The bank is closed."]

    @app.step("bank.charge")
    async def charge(ctx, config: dict):
        if outages:
            raise Fail("bank_closed", outages[0])
        return config

    return outages
