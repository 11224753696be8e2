"""Resolving parties to users."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from durable import payloads
from durable.errors import InvalidInput
from durable.graph.failures import FailureCode
from durable.graph.parties import Party
from durable.steps.context import Context, host_of
from durable.steps.results import Fail, Retry


class Users(list[str]):
    """User ids, in order, with the weight that their parties gave each."""

    def __init__(self, weights: dict[str, Decimal]) -> None:
        super().__init__(weights)
        self.weights = weights


async def resolve(
    ctx: Context, parties: Iterable[Party], *, members_only: bool = True
) -> dict[str, Decimal]:
    """Map each user's id to its weight, in order. A user named twice has the greater weight."""
    directory, host = ctx.app.registry.directory, host_of(ctx)
    users: dict[str, Decimal] = {}
    for party in parties:
        ids: Iterable[Any] = party.ids
        if party.kind == "triggered_by":
            ids = [ctx.started_by]
        elif party.kind == "role":
            if directory is None or directory.roles is None:
                raise Retry(FailureCode.ADAPTER_MISSING, "A role needs app.directory(roles=).")
            ids = await host.ask(directory.roles, owner=ctx.owner, role=party.role) or ()
        for id in [ids] if isinstance(ids, str) else ids:
            try:
                user = payloads.check_id(id, "A user's id")
            except InvalidInput as error:
                raise Fail(FailureCode.INVALID_CONFIG, str(error)) from None
            if user is not None:
                users[user] = max(party.weight, users.get(user, party.weight))
    if not (members_only and ctx.owner and directory and directory.is_member):
        return users
    members = {}
    for user, weight in users.items():
        answer = await host.ask(directory.is_member, owner=ctx.owner, user=user)
        if not isinstance(answer, int | None):  # Such as a row that holds false, and reads as true.
            raise TypeError(f"is_member must return a bool, not {type(answer).__name__}.")
        if answer:
            members[user] = weight
    return members
