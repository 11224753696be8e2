"""Goes past every limit under a cap on memory, and prints how each was refused."""

import asyncio
import json
import resource
import sys
from functools import reduce

from durable import App, Client, DurableError
from tests.support.graphs import START, chain, graph, node, ref

MEMORY = 2 * 2**30  # Of address space, most of which threads and libraries only reserve.

app = App()
HUGE = "x" * 64 * 2**20
DEEP = reduce(lambda inner, _: [inner], range(100_000), [])
BOMB = reduce(lambda inner, _: [inner] * 10, range(30), ["x" * 100])  # 10**32 bytes as JSON.
NOTHING = graph([START, node("done", "end")], ["start done"])


@app.step("t.give")
async def give(ctx):
    return {"huge": HUGE, "deep": DEEP, "bomb": BOMB}[ctx.input]


def mapping(items, **config):
    return chain(node("each", "map", {"items": items, "graph": NOTHING, **config}))


async def main(url, schema):
    async with Client(url, app=app, schema=schema) as client:

        async def run(document, input=None):
            await client.publish("flow", document)
            await client.run("flow", input, inline=True)

        await client.publish("gives", chain(node("a", "t.give")))
        target, calls = await client.start("gives", delay="1d"), {}
        for name, value in (("huge", HUGE), ("deep", DEEP), ("bomb", BOMB)):
            calls[f"{name} input"] = client.start("gives", value)
            calls[f"{name} event"] = client.emit("go", value)
            calls[f"{name} signal"] = target.signal("go", value)
            calls[f"{name} output"] = client.run("gives", name, inline=True)
            calls[f"{name} graph"] = client.publish("x", chain(node("a", "set", {"x": value})))
        doubling = [
            node("loop", "loop", {"max": 99}),
            node("grow", "set", {"x": [ref("vars", default=1)] * 9}),
        ]
        edges = ["start loop", "loop continue grow", "grow loop", "loop exhausted done"]
        itself = node("each", "map", {"items": [1], "definition": "flow"})
        calls |= {
            "nodes": client.publish("x", chain(*(node(f"n{n}", "set") for n in range(50_000)))),
            "steps": client.publish("x", chain(node("a", "t.give"), limits={"max_steps": 10**7})),
            "growing vars": run(graph([START, *doubling, node("done", "end")], edges)),
            "items": run(mapping(ref("input")), [0] * 100_001),
            "copies": run(mapping([0] * 100_000, input={"x": ref("input")}), "x" * 2**20),
            "nesting": run(chain(itself)),
        }
        refusals = {}
        for name, call in calls.items():
            try:
                await call
            except DurableError as error:
                refusals[name] = str(error)
            else:
                refusals[name] = None
        print(json.dumps(refusals))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    asyncio.run(main(*sys.argv[1:]))
