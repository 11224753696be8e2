"""A subscription that runs for years: each month is a fresh history under the same instance id."""

from collections.abc import AsyncIterator
from datetime import datetime

from durable import App, Context, Done, Graph


class Bank:
    """Stands in for a payment provider. It maps each charge's idempotency key to its month."""

    def __init__(self) -> None:
        self.charges: dict[str, str] = {}


async def lifespan() -> AsyncIterator[Bank]:
    yield Bank()


app = App(lifespan=lifespan)


@app.step("billing.charge", outcomes=["paid", "declined"])
async def charge(ctx: Context) -> Done:
    ctx.deps.charges.setdefault(ctx.idempotency_key, f"{ctx.now():%Y-%m}")
    # Counted from the first day, so that a late payment does not move the day of the next.
    month = ctx.input["month"] + 1
    renews_at = ctx.after(f"P{month}M", datetime.fromisoformat(ctx.input["since"]))
    return Done("paid", {"month": month, "renews_at": renews_at})


@app.step("billing.refund")
async def refund(ctx: Context) -> None:
    ctx.deps.charges.pop(ctx.original_key, None)


g = subscription = Graph()
with g.loop(3):
    payment = g.step(charge)
    with payment.compensate("paid"):
        g.step(refund)
    with payment.on("paid"):
        # A cancel in these 14 days refunds the month. After them, the charge is final.
        g.delay("14d").named("refundable").settle()
        g.delay(until=payment.output.renews_at).named("paid_up")
        g.restart({"since": g.input.since, "month": payment.output.month})
    g.delay("3d").named("grace")
g.fail("The card was declined three times.")
