"""The HTTP API. Each request gets a client that is confined to its user's tenant."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import asyncpg
from fastapi import APIRouter, Depends, Header, HTTPException, Request
from purchasing import Purchase
from pydantic import BaseModel, Field

from durable import AlreadyDecided, ApprovalClosed, Client, NotAnApprover, UnknownApproval

router = APIRouter()


@dataclass
class Caller:
    user: str
    tenant: str
    db: asyncpg.Pool
    workflows: Client


async def sign_in(request: Request, x_user: Annotated[str, Header()]) -> Caller:
    """This trusts a header. A real application checks a session or a token here."""
    db, client = request.app.state.db, request.app.state.client
    tenant = await db.fetchval("SELECT tenant FROM example_users WHERE id = $1", x_user)
    if tenant is None:
        raise HTTPException(401)
    return Caller(x_user, tenant, db, client.for_owner(tenant))


SignedIn = Annotated[Caller, Depends(sign_in)]


class Wish(BaseModel):
    item: str
    amount: Decimal = Field(gt=0)


class Answer(BaseModel):
    approve: bool
    comment: str | None = Field(None, max_length=1000)


@router.post("/purchases", status_code=201)
async def request_purchase(wish: Wish, caller: SignedIn) -> Purchase:
    # One transaction: there is never a purchase without its workflow, nor the other way round.
    async with caller.db.acquire() as conn, conn.transaction():
        row = await conn.fetchrow(
            "INSERT INTO example_purchases (tenant, item, amount) VALUES ($1, $2, $3) RETURNING *",
            *(caller.tenant, wish.item, wish.amount),
        )
        subject = ("purchase", row["id"])
        await caller.workflows.start("purchase", subject=subject, by=caller.user, conn=conn)
    return Purchase(**row)


@router.get("/purchases")
async def list_purchases(caller: SignedIn) -> list[Purchase]:
    latest = "SELECT * FROM example_purchases WHERE tenant = $1 ORDER BY id DESC LIMIT 100"
    return [Purchase(**row) for row in await caller.db.fetch(latest, caller.tenant)]


@router.get("/approvals")
async def list_approvals(caller: SignedIn) -> list[dict]:
    pending = await caller.workflows.approvals.pending(user=caller.user)
    return [{"id": each.id, "title": each.title, "from": each.started_by} for each in pending]


@router.post("/approvals/{id}", status_code=204)
async def decide(id: str, answer: Answer, caller: SignedIn) -> None:
    try:
        await caller.workflows.approvals.decide(id, user=caller.user, **answer.model_dump())
    except UnknownApproval as error:
        raise HTTPException(404, str(error)) from None
    except NotAnApprover as error:
        raise HTTPException(403, str(error)) from None
    except (AlreadyDecided, ApprovalClosed) as error:
        raise HTTPException(409, str(error)) from None
