"""Generated workflows: valid graphs with a plan for every step, and the app that follows it.

Nothing in one is a race. Every duration differs from every other, and each child of a fan begins
with a delay of its own, so that a run which skips from deadline to deadline has one course.
"""

import random
from dataclasses import dataclass, field

from hypothesis import strategies as st

from durable import Done, Fail, Retry
from tests.support.graphs import START, graph, node, ref

OUTCOMES = ["a", "b", "c"]
_KINDS = ["step", "step", "step", "echo", "set", "condition", "branch", "loop", "delay", "wait"]
_FANS = ["map", "map", "parallel", "parallel"]


@dataclass
class Workflow:
    """`assume` is the plan as a dry run takes it. `waits` has each wait's part of it, by node."""

    graph: dict
    input: dict
    assume: dict = field(default_factory=dict)
    waits: dict = field(default_factory=dict)


def at_visit(plan, visit):
    return plan[min(visit, len(plan)) - 1]


def register(app):
    """Add the step types. A "gen.step" follows the plan in its config, and has no `simulate`."""

    @app.step("gen.step", outcomes=OUTCOMES)
    async def step(ctx, config: dict):
        planned = at_visit(config["plan"], ctx.visit)
        if ctx.attempt <= planned["failures"]:
            raise Retry("assumed_failure")
        if "error" in planned:
            raise Fail(planned["error"])
        return Done(planned["outcome"], planned["output"])

    @step.cancel
    async def let_go(ctx):
        pass

    @app.step("gen.echo")
    async def echo(ctx, config: dict):
        if config["n"] == config["fails_on"]:
            raise Fail("unlucky")
        return {"n": config["n"]}

    echo.simulate(echo.handler.call)

    @app.notifier
    async def notifier(notification):
        pass


@st.composite
def workflows(draw, depth=2):
    """Fans nest up to `depth` deep."""
    workflow = Workflow({}, {"n": draw(st.integers(0, 3))})
    workflow.graph = _Writer(draw, workflow).graph("", depth, None)
    return workflow


class _Writer:
    def __init__(self, draw, workflow):
        self.draw = draw
        self.workflow = workflow
        self.ids = 0
        self.lengths = random.Random(draw(st.integers(0, 99)))

    def one_in(self, n):
        return self.draw(st.integers(1, n)) == n

    def pick(self, options):
        return self.draw(st.sampled_from(options))

    def seconds(self, scale=1):
        return self.lengths.randrange(3_600, 900_000) * scale

    def graph(self, prefix, depth, lead):
        """A row of nodes. One outcome of each goes to the next, and only loops go backwards."""
        count = self.draw(st.integers(1, 3 if prefix else 6))
        ids = [f"n{self.ids + index}" for index in range(count)]
        self.ids += count
        nodes, edges, readable = [START], [], ["input.n"]
        if lead is None:
            edges.append(f"start {ids[0]}")
        else:
            nodes.append(node("lead", "delay", {"for": lead}))
            edges += ["start lead", f"lead {ids[0]}"]
        for index, id in enumerate(ids):
            kind = self.pick(_KINDS + _FANS * bool(depth))
            written, outcomes = getattr(self, kind)(id, prefix + id, readable, depth)
            later = [*ids[index + 1 :], "done", "lost"]
            edges.append(f"{id} {outcomes[0]} {later[0]}")
            for outcome in outcomes[1:] + ["error"] * self.one_in(3):
                targets = ids[: index + 1] if outcome == "continue" else later
                edges.append(f"{id} {outcome} {self.pick(targets)}")
            nodes.append(written | ({"settle": True} if self.one_in(12) else {}))
            if kind in ("step", "echo", "set"):
                readable = [*readable, f"vars.{id}" if kind == "set" else f"steps.{id}.output.n"]
            elif kind == "loop":
                readable = [*readable, f"steps.{id}.output.iteration"]
        fans = {n["id"]: f"steps.{n['id']}.output" for n in nodes if n["type"] in _FANS}
        output = {id: ref(f"{path}.results", default=None) for id, path in fans.items()}
        ending = {"status": "failed"} if self.one_in(3) else {}
        nodes.append(node("done", "end", ending | {"output": output | {"n": self.value(readable)}}))
        if any(edge.endswith(" lost") for edge in edges):
            nodes.append(node("lost", "end", {"status": "failed", "reason": "Lost"}))
        settings = {"limits": {"max_steps": 14}}
        # The items of a map start together, so their deadlines would fall together too.
        if not isinstance(lead, dict) and self.one_in(4):
            settings["timeout"] = self.seconds(scale=3)
        return graph(nodes, edges, **settings)

    def value(self, readable):
        """What an earlier node gives, which is missing if the instance went round that node."""
        return ref(self.pick(readable), **({} if self.one_in(5) else {"default": 0}))

    def when(self, readable):
        op = self.pick(["equals", "gt", "lte", "not_equals"])
        return {"field": self.pick(readable), "op": op, "value": self.draw(st.integers(0, 3))}

    def plan(self, name):
        visits = []
        for _ in range(self.draw(st.integers(1, 2))):
            done = {"outcome": self.pick(OUTCOMES), "output": {"n": self.draw(st.integers(0, 3))}}
            result = {"error": "broken"} if self.one_in(6) else done
            visits.append(result | {"failures": self.pick([0, 0, 0, 1, 2])})
        self.workflow.assume[name] = visits
        return visits

    def retry(self):
        return {"max_attempts": self.pick([3, 2, 1]), "backoff": [self.seconds()]}

    def undo(self, name, readable, outcomes):
        if not self.one_in(2):
            return {}
        config = {"plan": self.plan(f"{name}:compensate"), "n": self.value(readable)}
        on = self.draw(st.lists(st.sampled_from([*outcomes, "error"]), min_size=1, unique=True))
        return {
            "compensate": {"type": "gen.step", "config": config, "on": on, "retry": self.retry()}
        }

    def escalations(self):
        if not self.one_in(3):
            return {}
        action = {
            "type": "notify",
            "notification": "late",
            "recipients": [{"kind": "user", "id": 1}],
        }
        levels = range(self.draw(st.integers(1, 2)))
        return {"escalations": [{"after": self.seconds(), "actions": [action]} for _ in levels]}

    # One method for each kind of node, which returns the node and its outcomes.

    def step(self, id, name, readable, depth):
        config = {"plan": self.plan(name), "n": self.value(readable)}
        undo = self.undo(name, [*readable, f"steps.{id}.output.n"], OUTCOMES)
        return node(id, "gen.step", config, retry=self.retry(), **undo), OUTCOMES

    def echo(self, id, name, readable, depth):
        config = {"n": self.value(readable), "fails_on": self.pick([None, 0, 1, 2])}
        return node(id, "gen.echo", config, **self.undo(name, readable, ["next"])), ["next"]

    def set(self, id, name, readable, depth):
        return node(id, "set", {id: self.value(readable)}), ["next"]

    def condition(self, id, name, readable, depth):
        return node(id, "condition", {"when": self.when(readable)}), ["true", "false"]

    def branch(self, id, name, readable, depth):
        cases = [{"outcome": outcome, "when": self.when(readable)} for outcome in OUTCOMES[:2]]
        return node(id, "branch", {"cases": cases, "default": OUTCOMES[2]}), OUTCOMES

    def loop(self, id, name, readable, depth):
        return node(id, "loop", {"max": self.pick([1, 2])}), ["exhausted", "continue"]

    def delay(self, id, name, readable, depth):
        return node(id, "delay", {"for": self.seconds()}, **self.escalations()), ["next"]

    def wait(self, id, name, readable, depth):
        comes = {"outcome": "received", "output": {"payload": id}, "after": self.seconds()}
        plan = [self.pick([comes, {"outcome": "timed_out"}]) for _ in range(2)]
        self.workflow.assume[name] = self.workflow.waits[id] = plan
        config = {"event": id, "since": "wait", "timeout": self.seconds()}
        return node(id, "wait", config, **self.escalations()), ["received", "timed_out"]

    def map(self, id, name, readable, depth):
        numbers = self.draw(st.lists(st.integers(0, 3), max_size=3))
        inner = self.graph(f"{name}.", depth - 1, ref("input.item.lead"))
        for each in inner["nodes"]:  # Its `n` is the item's, and its own children keep theirs.
            _read_item(each)
        config = {
            "items": [{"n": n, "lead": self.seconds()} for n in numbers],
            "graph": inner,
            "concurrency": self.pick([3, 2, 1]),
            "on_error": self.pick(["fail", "collect"]),
        }
        return node(id, "map", config, **self.escalations()), ["next"]

    def parallel(self, id, name, readable, depth):
        branches = {
            side: {
                "graph": self.graph(f"{name}.{side}.", depth - 1, self.seconds()),
                "input": {"n": self.value(readable)},
            }
            for side in ("left", "right")
        }
        config = {"branches": branches, "join": self.pick(["all", "any"])}
        return node(id, "parallel", config, **self.undo(name, readable, ["next"])), ["next"]


def _read_item(part):
    for key, value in list(part.items() if isinstance(part, dict) else enumerate(part)):
        if value == "input.n":
            part[key] = "input.item.n"
        elif isinstance(value, dict | list) and key != "graph":
            _read_item(value)
