"""Short ways to write the graphs that tests need."""

from itertools import pairwise


def ref(path, **default):
    return {"ref": path, **default}


def node(id, type, config=None, **keys):
    return {"id": id, "type": type, "config": config or {}, **keys}


def graph(nodes, edges, **settings):
    """Each edge is "from to" or "from outcome to"."""
    written = []
    for edge in edges:
        source, *outcome, target = edge.split()
        written.append(
            {"from": source, "to": target} | ({"outcome": outcome[0]} if outcome else {})
        )
    return {"settings": settings, "nodes": nodes, "edges": written}


START = node("start", "trigger", {"trigger": "manual"})


def chain(*nodes, output=None, **settings):
    """A trigger, these nodes in a row, and an end that returns the last one's output."""
    output = ref(f"steps.{nodes[-1]['id']}.output") if output is None else output
    line = [START, *nodes, node("done", "end", {"output": output})]
    edges = [
        f"{a['id']} {'received' if a['type'] == 'wait' else 'next'} {b['id']}"
        for a, b in pairwise(line)
    ]
    return graph(line, edges, **settings)


def triggered(trigger, *nodes, output=None, **settings):
    """A chain with this trigger config. By default its end returns the trigger's data."""
    document = chain(*nodes, output=ref("trigger") if output is None else output, **settings)
    document["nodes"][0] = node("start", "trigger", trigger)
    return document


def fan_out(id, join="all", **graphs):
    """A `parallel` with an inline graph for each keyword."""
    branches = {name: {"graph": inner} for name, inner in graphs.items()}
    return node(id, "parallel", {"branches": branches, "join": join})
