import httpx2
import pytest
from fastapi import FastAPI
from purchases_api import router
from purchasing import SET_UP, app, purchase

from durable import UnknownDefinition

pytestmark = [pytest.mark.anyio, pytest.mark.durable(now="2030-02-01T09:00Z")]  # A Friday.

DESK = {"item": "Desk", "amount": "400"}


@pytest.fixture
def durable_app():
    return app


@pytest.fixture
async def call(durable_env):
    """Makes a request as a user, and then lets the workflows catch up."""
    await durable_env.db.execute(SET_UP)
    await durable_env.client.publish("purchase", purchase, subject_type="purchase")
    api = FastAPI()
    api.include_router(router)
    api.state.db, api.state.client = durable_env.db, durable_env.client

    async def call(user, path, body=None):
        method = "GET" if body is None else "POST"
        reply = await http.request(method, path, json=body, headers={"X-User": user})
        await durable_env.run_until_idle()
        return reply.json() if method == "GET" else reply.status_code

    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(api), base_url="http://api"
    ) as http:
        yield call


async def states(call, user):
    return [each["state"] for each in await call(user, "/purchases")]


async def test_each_tenant_has_its_own_limit_and_its_own_approvers(call):
    for user in ("acme-clerk", "globex-clerk"):
        assert await call(user, "/purchases", DESK) == 201
    assert await states(call, "acme-clerk") == ["pending"]
    assert await states(call, "globex-clerk") == ["approved"]
    assert await call("globex-manager", "/approvals") == []

    (request,) = await call("acme-manager", "/approvals")
    assert (request["title"], request["from"]) == ("Desk for 400", "acme-clerk")
    users = ("nobody", "globex-manager", "acme-clerk", "acme-manager", "acme-manager")
    replies = [await call(u, f"/approvals/{request['id']}", {"approve": True}) for u in users]
    assert replies == [401, 404, 403, 204, 409]
    assert await states(call, "acme-clerk") == ["approved"]


async def test_a_director_takes_over_after_two_business_days(durable_env, call, capsys):
    await call("acme-clerk", "/purchases", DESK)
    await durable_env.advance("3d")
    assert await call("acme-director", "/approvals") == []
    await durable_env.advance("1d")
    assert await call("acme-manager", "/approvals") == []
    assert capsys.readouterr().out == "Mail to acme-director: overdue\n"

    (request,) = await call("acme-director", "/approvals")
    await call("acme-director", f"/approvals/{request['id']}", {"approve": False})
    assert await states(call, "acme-clerk") == ["rejected"]


async def test_nobody_approves_their_own_purchase(call):
    await call("acme-manager", "/purchases", DESK)
    assert await states(call, "acme-manager") == ["rejected"]


async def test_a_purchase_whose_workflow_cannot_start_is_not_kept(durable_env, call):
    await durable_env.client.definitions.retire("purchase")
    with pytest.raises(UnknownDefinition):
        await call("acme-clerk", "/purchases", DESK)
    assert await states(call, "acme-clerk") == []
