import pytest
from travel import app, trip

# Every handler runs twice, so these also show that a crash books and cancels nothing twice.
pytestmark = [pytest.mark.anyio, pytest.mark.durable(twice=True)]


@pytest.fixture
def durable_app():
    return app


async def book(env, city, price):
    await env.client.publish("trip", trip)
    return await env.client.start("trip", {"city": city, "price": price})


async def test_a_trip_books_a_flight_and_a_hotel(durable_env):
    instance = await book(durable_env, "Lisbon", 640)
    assert await instance.result() == {"flight": "flight to Lisbon", "hotel": "hotel in Lisbon"}
    assert list(durable_env.deps.bookings.values()) == ["flight to Lisbon", "hotel in Lisbon"]


async def test_the_flight_is_cancelled_if_there_is_no_hotel(durable_env):
    instance = await book(durable_env, "Atlantis", 640)
    await durable_env.assert_status(instance, "failed", node="bookings")
    assert durable_env.deps.bookings == {}


async def test_both_are_cancelled_if_the_card_is_declined(durable_env):
    instance = await book(durable_env, "Tokyo", 2400)
    await durable_env.assert_path(instance, ..., "charge", "declined", "undo bookings")
    assert durable_env.deps.bookings == {}
