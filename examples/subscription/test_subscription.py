import pytest
from subscription import app, subscription

from durable import Done

SINCE = "2030-01-31T09:00:00+00:00"

pytestmark = [pytest.mark.anyio, pytest.mark.durable(now=SINCE)]


@pytest.fixture
def durable_app():
    return app


@pytest.fixture
async def instance(durable_env):
    await durable_env.client.publish("subscription", subscription)
    return await durable_env.client.start("subscription", {"since": SINCE, "month": 0})


async def test_it_charges_on_the_last_day_of_every_month_for_years(durable_env, instance):
    await durable_env.advance("2031-12-31T09:00Z")
    months = [f"{year}-{month:02}" for year in (2030, 2031) for month in range(1, 13)]
    assert list(durable_env.deps.charges.values()) == months
    await durable_env.assert_path(instance, "start", "loop", "charge", "refundable")


@pytest.mark.parametrize(("day", "kept"), [("2030-04-10", 2), ("2030-04-20", 3)])
async def test_a_cancel_refunds_only_a_charge_of_the_last_14_days(durable_env, instance, day, kept):
    await durable_env.advance(day)
    await instance.cancel()
    await durable_env.assert_status(instance, "cancelled")
    assert len(durable_env.deps.charges) == kept


async def test_it_lapses_after_three_declines(durable_env, instance):
    charge = durable_env.stub("billing.charge", Done("declined"))
    await durable_env.advance("9d")
    await durable_env.assert_status(instance, "failed", code="ended_by_graph")
    assert len(charge.calls) == 3
