"""A host with a bit of everything, and graphs that between them use all of the format."""

from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from durable import App, Calendar, Done, Graph

SHARED = Path(__file__).parents[3] / "shared" / "graphs"

app = App()


class Expense(BaseModel):
    total: Decimal
    manager: str
    state: str
    ends_on: date


class Card(BaseModel):
    kind: Literal["card"]
    digits: int


class Split(BaseModel):
    kind: Literal["split"]
    parts: "list[Charge]"


class Charge(BaseModel):
    amount: Decimal
    method: Annotated[Card | Split, Field(discriminator="kind")] | None = None


class Receipt(BaseModel):
    entry: int


async def nothing(): ...


@app.step("shop.charge", outcomes=["paid", "declined"])
async def charge(ctx, config: Charge) -> Done[Receipt]:
    """Take a payment."""


@app.step("billing.remind")
async def remind(ctx, config: dict): ...


app.subject(
    "expense", Expense, load=nothing, write=nothing, writable=["state"], scan=nothing, find=nothing
)
app.owner(Receipt, load=nothing)
app.directory(roles=nothing)
app.authorizer(nothing)
app.calendar("vienna", Calendar({"mon-fri": "09:00-17:00"}, timezone="Europe/Vienna"))
app.notifier(nothing)
app.endpoint("erp", "https://erp.example/hook", "whsec_" + "a" * 32)
app.lifecycle(
    "payment", subject_type="expense", field="state", transitions={"pay": ("new", "paid")}
)


def every_step():
    child = Graph()
    child.end(child.input.item)

    g = Graph(calendar="vienna", retry={"max_attempts": None}, timeout="30d", max_steps=500)
    g.limit_concurrency(2, key=g.subject.id, on_conflict="skip")
    g.on_webhook(idempotency="header:Key", subject=g.trigger.payload.who, lookup="manager")
    first = g.set(seen=g.vars.seen.or_else(0), due=g.now - "1 business_days").ui(x=1)
    size = g.branch({"small": g.subject.total.between(0, 10)}, default="large")
    with size.on("small"):
        g.delay(timedelta(days=1))
    paid = g.step(charge, amount=g.subject.total, method={"kind": "card", "digits": g.vars.seen})
    paid.retry(backoff=["1m", 90], give_up_after="1d").timeout(30)
    with paid.compensate("paid", "error"):
        g.set_field(g.subject.state, "new").retry(max_attempts=2)
    with paid.on("declined", "error"):
        g.restart({"why": paid.error.code.or_else(None)})
    stages = [
        g.stage("line", [g.subject.manager, 7], rule="unanimous"),
        g.stage("top", [g.user("u1", weight=2), g.role("finance")], rule="weighted", quorum=2),
    ]
    review = g.approval(stages=stages, title=g.format("{}", g.instance_id), data=g.owner.entry)
    with review.escalate("4 business_hours on vienna"):
        g.notify("late", g.triggered_by(), {"at": g.now})
        g.start_workflow("audit", subject=None)
    with review.escalate(g.trigger.payload.patience):
        g.reassign(g.role("finance"))
    with review.on("rejected"):
        g.goto("last")
    g.transition("pay", lifecycle="payment", reason="Approved").settle()
    g.webhook("erp", "expense.paid", {"entry": paid.output.entry})
    with g.loop(3, reset_on=[first]) as again:
        late = g.event("b", correlation=42, since=first, where=g.trigger.n > g.vars.seen)
        reply = g.wait_any({"yes": "a", "no": late}, until=date(2030, 1, 1))
        with reply.on("yes", "timed_out"):
            again.leave()
    with g.wait_until(~g.subject.state.is_empty(), poll="1h", timeout="P1D").on("timed_out"):
        g.fail()
    with g.start_workflow("audit", g.vars, subject=g.subject.id, wait=True).on("failed"):
        g.fail()
    g.parallel({"a": child, "b": g.child("audit", {"n": g.vars.seen})}, join="any")
    g.map(child, g.trigger.payload.lines, input={"a": 1}, batch=2, on_error="collect")
    g.end().named("last")
    return g
