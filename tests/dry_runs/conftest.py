from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from durable import App, Calendar, Done, Wait


class Line(BaseModel):
    sku: str
    quantity: int = Field(ge=3)
    replaces: "Line | None"


class Receipt(BaseModel):
    total: Decimal
    currency: Literal["EUR", "USD"]
    due_on: date
    lines: list[Line]
    note: str | None = None


class Charge(BaseModel):
    cents: int


class Expense(BaseModel):
    total: Decimal
    manager: str | None
    state: str
    ends_on: date


class Tenant(BaseModel):
    plan: Literal["free", "gold"]


@pytest.fixture
def app():
    """Whatever of it has effects fails the test if it is called."""
    called, app = [], App()

    async def effect(**values):
        called.append(values)

    async def notifier(notification):
        called.append(notification)

    @app.step("shop.charge", outcomes=["paid", "declined"])
    async def charge(ctx, config: Charge) -> Done[Receipt]:
        called.append(ctx.node)

    @app.step("shop.call")
    async def call(ctx, config: dict):
        called.append(ctx.node)

    @app.step("shop.ticket")
    async def ticket(ctx, config: dict) -> Wait:
        called.append(ctx.node)

    for hook in (charge.cancel, ticket.resume, ticket.reassign):
        hook(call.handler.call)
    app.subject("expense", Expense, load=effect, write=effect, writable=["state"], scan=effect)
    app.owner(Tenant, load=effect)
    app.directory(roles=effect, is_member=effect)
    app.authorizer(effect)
    app.notifier(notifier)
    app.calendar("office", Calendar({"mon-fri": "09:00-17:00"}))
    app.lifecycle(
        "payment",
        subject_type="expense",
        field="state",
        transitions={"pay": ("open", "paid")},
        guard=effect,
    )
    yield app
    assert called == []
