"""Puts a part of a graph, as the manual shows one, into a whole graph."""

from datetime import date

from pydantic import BaseModel

from examples.orders import shop
from tests.support.graphs import START, graph, node


class Invoice(BaseModel):
    number: str
    due_on: date
    manager: str


async def _unused():
    raise AssertionError("Publishing calls none of the app's functions.")


async def publish(part, client, app):
    """Publish it for the shop's app, with what else the manual's JSON names."""
    app.include(shop.app)
    app.subject("invoice", Invoice, load=_unused, scan=_unused, find=_unused)
    app.directory(roles=_unused)
    app.notifier(_unused)
    subject_type = "invoice" if "subject" in str(part) else None
    await client.publish("part", _whole(part), subject_type=subject_type)


def _whole(part):
    match part:
        case {"nodes": _}:
            return part
        case {"type": "trigger"}:
            return graph([part, node("done", "end")], [f"{part['id']} done"])
        case {"type": "end"}:
            return _around(part)
        case {"type": "shop.charge"}:
            return _around(part, "paid", "declined")
        case {"type": _}:
            return _around(part, "next")
        case {"settings": _}:
            return _around(node("done", "end")) | part
        case {"escalations": _}:
            approvers = {"approvers": [{"kind": "user", "id": "u1"}]}
            return _around(node("sign", "approval", approvers, **part), "approved", "rejected")
    return _around(node("if", "condition", {"when": part}), "true", "false")


def _around(middle, *outcomes):
    """A trigger, this node, and an end for each of its outcomes."""
    ends = [node(f"after_{outcome}", "end") for outcome in outcomes]
    edges = [f"{middle['id']} {outcome} after_{outcome}" for outcome in outcomes]
    return graph([START, middle, *ends], [f"start {middle['id']}", *edges])
