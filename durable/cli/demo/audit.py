"""What the database says happened to the demo's orders."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from durable.client.client import Client
from durable.client.instance import Instance
from durable.machine.records import Status
from durable.machine.step_runs import StepStatus
from durable.store.database import Database


@dataclass(frozen=True, slots=True)
class Order:
    """An instance's input. The one with `hang` stops between its booking and its step's result."""

    order_id: str
    amount: Decimal
    hang: bool


@dataclass(frozen=True, slots=True)
class Count:
    """One figure from the database, and what it has to be."""

    what: str
    found: int | Decimal
    expected: int | Decimal

    @property
    def right(self) -> bool:
        return self.found == self.expected


async def audit(
    client: Client, db: Database, orders: Sequence[Order], hung: Instance
) -> list[Count]:
    """Compare the instances and the ledger with the orders that were placed."""
    completed = await client.instances(status=Status.COMPLETED, limit=len(orders))
    ledger = await db.fetch("SELECT order_id, amount FROM durable.ledger")
    bookings = Counter(row["order_id"] for row in ledger)
    booked_once = sum(bookings[order.order_id] == 1 for order in orders)
    charges = {run.status for run in await hung.steps() if run.node == "charge"}
    taken_over = charges == {StepStatus.INTERRUPTED, StepStatus.COMPLETED}
    return [
        Count("Orders completed", len(completed), len(orders)),
        Count("Orders booked exactly once", booked_once, len(orders)),
        Count("Rows in the ledger", len(ledger), len(orders)),
        Count("Sum of the ledger", sum(r["amount"] for r in ledger), sum(o.amount for o in orders)),
        Count("Hung steps taken over", int(taken_over), 1),
    ]
