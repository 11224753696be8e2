"""A saga: book a flight and a hotel at once, then pay. If any of it fails, the rest is undone."""

from collections.abc import AsyncIterator
from decimal import Decimal

from pydantic import BaseModel

from durable import App, Context, Done, Fail, Graph

CARD_LIMIT = Decimal(1000)


class Agency:
    """Stands in for a remote API. Like a good one, it takes each idempotency key only once."""

    def __init__(self) -> None:
        self.bookings: dict[str, str] = {}

    async def book(self, what: str, key: str) -> None:
        if what == "hotel in Atlantis":
            raise Fail("sold_out", f"There is no {what}.")
        self.bookings.setdefault(key, what)

    async def cancel(self, key: str) -> None:
        self.bookings.pop(key, None)


async def lifespan() -> AsyncIterator[Agency]:
    yield Agency()


app = App(lifespan=lifespan)


class Trip(BaseModel):
    city: str
    price: Decimal


@app.step("travel.book")
async def book(ctx: Context, config: dict) -> str:
    await ctx.deps.book(config["what"], ctx.idempotency_key)
    return config["what"]


@app.step("travel.cancel")
async def cancel(ctx: Context) -> None:
    await ctx.deps.cancel(ctx.original_key)


@app.step("travel.charge", outcomes=["paid", "declined"])
async def charge(ctx: Context, config: Trip) -> Done:
    return Done("paid" if config.price <= CARD_LIMIT else "declined")


def booking(what: str) -> Graph:
    g = Graph()
    booked = g.step(book, what=g.format(what, g.input.city))
    # "error" too: a call that timed out may still have booked.
    with booked.compensate("next", "error"):
        g.step(cancel)
    g.end(booked.output)
    return g


trip = Graph()
trip.manual(Trip)
bookings = trip.parallel(
    {
        "flight": trip.child(booking("flight to {}"), trip.input),
        "hotel": trip.child(booking("hotel in {}"), trip.input),
    }
).named("bookings")
with trip.step(charge, trip.input).on("declined"):
    trip.fail("The card was declined.").named("declined")
trip.end(bookings.output.results)
