"""The application under chaos. All that it does is write ledger entries, each through `once`."""

from durable import App, Fail, Retry
from tests.support.graphs import START, chain, graph, node, ref

APP = f"{__name__}:app"

# Nothing here is unique but the row's number, so an effect that is doubled shows.
LEDGER = """
CREATE TABLE ledger (
    id bigint GENERATED ALWAYS AS IDENTITY, number integer, entry text,
    at timestamptz DEFAULT clock_timestamp())
"""
DELAY = 0.3
ITEMS = ["x", "y", "z"]

app = App()


@app.step("shop.enter", retry={"max_attempts": 2, "backoff": [0.05]})
async def enter(ctx, config: dict):
    """Returns its row's id. No fault may spend a retry, so it has only the one that it plans."""

    async def insert(db):
        statement = "INSERT INTO ledger (number, entry) VALUES ($1, $2) RETURNING id"
        return await db.fetchval(statement, config["number"], config["entry"])

    row = await ctx.once("enter", insert)
    if config["then"] == "stumble" and ctx.attempt == 1:
        raise Retry("busy", "Planned.")
    if config["then"] == "fail":
        raise Fail("declined", "Planned.")
    return row


def entry(id, text=None, *, then=None, undo=None, number="input.number"):
    config = {"number": ref(number), "entry": text or id, "then": then}
    undoing = {"type": "shop.enter", "config": config | {"entry": undo, "then": None}}
    return node(id, "shop.enter", config, **({"compensate": undoing} if undo else {}))


def rows(*ids):
    return [ref(f"steps.{id}.output") for id in ids]


def each(**undo):
    item = entry("item", ref("input.item.name"), number="input.item.number", **undo)
    return node("each", "map", {"items": ref("input.items"), "graph": chain(item)})


def hearing(event, **address):
    """Two waits for one name, so that an event which was stored or taken twice shows."""
    waits = [node(id, "wait", {"event": event, **address}) for id in ("first", "second")]
    heard = {"format": "{steps.first.output.payload} {steps.second.output.payload}"}
    return chain(*waits, entry("heard", heard), output=rows("heard"))


def approval():
    ask = node("ask", "approval", {"approvers": [{"kind": "user", "id": "u1"}]})
    nodes, edges = [START, ask], ["start ask"]
    for outcome in ("approved", "rejected"):
        nodes += entry(outcome), node(f"is_{outcome}", "end", {"output": rows(outcome)})
        edges += f"ask {outcome} {outcome}", f"{outcome} is_{outcome}"
    return graph(nodes, edges)


_A, _B = entry("a", undo="-a"), entry("b", undo="-b")
_FOREVER = node("forever", "wait", {"event": "never"})
_EACH_UNDONE = each(undo={"format": "-{input.item.name}"})

GRAPHS = {
    "once": chain(entry("a"), output=rows("a")),
    "retry": chain(entry("a", then="stumble"), output=rows("a")),
    "timer": chain(
        entry("a"), node("rest", "delay", {"for": DELAY}), entry("b"), output=rows("a", "b")
    ),
    "event": hearing("event", correlation=ref("input.number")),
    "signal": hearing("signal"),
    "approval": approval(),
    "map": chain(each(), output=ref("steps.each.output.results")),
    "failed_saga": chain(_A, _B, entry("c", then="fail", undo="-c")),
    "cancelled_saga": chain(_A, _B, _FOREVER),
    "cancelled_map": chain(_A, _EACH_UNDONE, _FOREVER),
}
