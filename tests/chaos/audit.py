"""Setting the caller's record against the application's ledger, and replaying every history."""

import asyncio
import json
from collections import Counter
from datetime import timedelta

from durable import payloads
from durable.errors import DurableError
from durable.graph.parsing import parse_graph
from durable.machine.program import compile_graph
from durable.machine.replay import fold
from tests.chaos.shop import DELAY, GRAPHS, ITEMS

_ENTRIES = "SELECT number, id, entry, at FROM ledger ORDER BY id"
_INSTANCES = """
SELECT id::text, parent_id IS NULL AS root, split_part(definition, '/', 1) AS kind, status, ending
FROM durable.instances
"""
_DUTIES = ("queue", "waits")


async def audit(cases, client, db):
    """Return each discrepancy as (kind, details), and figures that say how much was checked."""
    ledger = {case.number: [] for case in cases}
    for row in await db.fetch(_ENTRIES):
        ledger[row["number"]].append(row)
    stored = {row["id"]: row for row in await db.fetch(_INSTANCES)}
    found = [
        (kind, f"{case}: {[row['entry'] for row in ledger[case.number]]}")
        for case in cases
        for kind in _judge(case, ledger[case.number], stored)
    ]
    acknowledged = {case.id for case in cases}
    for id, row in stored.items():
        if row["root"] and id not in acknowledged:
            found.append(("started twice", id))
        elif not row["root"] and row["status"] is None:
            found.append(("stuck", f"the child {id}"))
    for table in _DUTIES if not found else ():
        if left := await db.fetchval(f"SELECT count(*) FROM durable.{table}"):
            found.append(("left behind", f"{left} rows of {table}"))
    found += await _replay(client, [row for row in stored.values() if row["status"]])
    return found, {
        "instances": len(cases),
        "children": sum(not row["root"] for row in stored.values()),
        "once effects": sum(map(len, ledger.values())),
        "events and decisions": sum(len(case.told) for case in cases),
    }


def _judge(case, rows, stored):
    if case.refusal:
        yield "refused"
    elif case.id and case.id not in stored:
        yield "lost"
    elif case.ending is None or stored[case.id]["status"] is None:
        yield "stuck"
    else:
        entries = [row["entry"] for row in rows]
        due = _due(case, entries)
        if Counter(entries) - Counter(due):
            yield "doubled"
        if Counter(due) - Counter(entries):
            yield "missing"
        if sorted(entries) == sorted(due):
            if _blurred(entries) != _blurred(due):
                yield "out of order"
            if case.ending != _ending(case, due, rows):
                yield "wrong result"
            if case.kind == "timer" and rows[1]["at"] - rows[0]["at"] < timedelta(seconds=DELAY):
                yield "early"


def _due(case, entries):
    """The entries that there must be. A cancel leaves open only how far the instance had got."""
    match case.kind:
        case "once" | "retry":
            return ["a"]
        case "timer":
            return ["a", "b"]
        case "event" | "signal":
            return [" ".join(case.told)]
        case "approval":
            return case.told
        case "map":
            return ITEMS
        case "failed_saga":
            done = ["a", "b", "c"]
        case _:
            later = [e for e in (["b"] if "saga" in case.kind else ITEMS) if e in entries]
            done = ["a", *later] if entries else []
    return [*done, *(f"-{entry}" for entry in reversed(done))]


def _blurred(entries):
    """A map's children run side by side, so only each one's own entries have an order."""
    by_item = {item: [e for e in entries if e.lstrip("-") == item] for item in ITEMS}
    return ["item" if e.lstrip("-") in ITEMS else e for e in entries], by_item


def _ending(case, due, rows):
    if case.kind == "failed_saga":
        return "failed", "declined"
    if case.kind.startswith("cancelled"):
        return "cancelled", None
    ids = {row["entry"]: row["id"] for row in rows}
    return "completed", [ids[entry] for entry in due]


async def _replay(client, rows):
    # This is `durable.replay`, less its validation of the same graph for every history.
    programs = {kind: compile_graph(parse_graph(graph)) for kind, graph in GRAPHS.items()}
    found, pending = [], iter(rows)

    async def one_after_another():
        for row in pending:
            try:
                state = fold(
                    programs[row["kind"]], await client.instance(row["id"]).history()
                ).state
                replayed = state.status, json.loads(payloads.encode(state.ending))
            except DurableError as error:
                replayed = error
            if replayed != (row["status"], json.loads(row["ending"])):
                found.append(("does not replay", f"{row['id']}: {replayed!r}"))

    await asyncio.gather(*(one_after_another() for _ in range(8)))
    return found
