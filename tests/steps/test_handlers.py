import asyncio
import sys
import threading
from datetime import timedelta

from durable import Done, Fail, Retry
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import failure_of, until_waiting

CALL = chain(node("a", "t.a"))


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


class Declined(Fail):
    def __init__(self):
        self.code = "declined"


def raising(error):
    async def handler(ctx):
        raise error

    return handler


async def test_what_a_handler_returns_is_its_outcome_and_output(app, launch):
    results = [None, {"a": 1}, [0], False, Done(), Done("other", "x")]
    app.step("t.a", outcomes=["next", "other"])(lambda ctx: results[ctx.input])
    flow = graph([START, node("a", "t.a"), node("z", "end")], ["start a", "a next z", "a other z"])
    seen = []
    for index in range(len(results)):
        instance = await launch(flow, index)
        await instance.result(30)
        step = (await instance.steps())[1]
        seen.append((step.outcome, step.output))
    assert seen == [*(("next", v) for v in (None, {"a": 1}, [0], False, None)), ("other", "x")]


async def test_each_way_to_fail_is_recorded_and_retried_only_if_that_could_help(
    app, launch, caplog
):
    caplog.set_level("ERROR", "durable")  # xdist cannot pass on a captured lone surrogate.
    cases = [
        (raising(Fail("no", "a\0b\ud800")), "no", "a\0b\\ud800", 1),
        (raising(Fail("n\0o", Unprintable(), object())), "n\\0o", "Unprintable", 1),
        (raising(Declined()), "declined", "", 1),
        (raising(ExceptionGroup("", [Retry("later"), Fail("no")])), "no", "", 1),
        (raising(ExceptionGroup("mixed", [Fail("no"), KeyError()])), "exception", "mixed", 2),
        (raising(Retry("later", "busy")), "later", "busy", 2),
        (raising(ValueError("a\0\ud800")), "exception", "ValueError: a\0\\ud800", 2),
        (raising(Unprintable()), "exception", "Unprintable", 2),
        (raising(asyncio.CancelledError()), "exception", "CancelledError", 2),
        (raising(SystemExit(3)), "exception", "SystemExit: 3", 2),
        (lambda ctx: sys.exit(4), "exception", "SystemExit: 4", 2),
        (lambda ctx: next(iter(())), "exception", "StopIteration", 2),
        (lambda ctx: {"a": {}.keys()}, "invalid_output", "output.a is of type dict_keys", 1),
        (lambda ctx: [float("nan")], "invalid_output", "output.0 is nan", 1),
        (lambda ctx: "\ud800", "invalid_output", "lone surrogate", 1),
        (lambda ctx: Done({"a": 1}), "invalid_output", "outcome must be", 1),
        (lambda ctx: Done("error"), "unknown_outcome", '"error"', 1),
    ]
    for index, (handler, *_) in enumerate(cases):
        app.step(f"t.{index}", retry={"max_attempts": 2, "backoff": [0]})(handler)
    for index, (_, code, message, attempts) in enumerate(cases):
        instance = await launch(chain(node("a", f"t.{index}")))
        failure = await failure_of(instance)
        errors = [step.error.code for step in await instance.steps() if step.error]
        assert (failure.code, errors) == (code, [code] * attempts), index
        assert message in failure.message


async def test_retry_policies_merge_by_key_from_node_to_step_type_to_graph(app, launch):
    app.step("t.typed", retry={"max_attempts": 3})(raising(Retry("no")))
    app.step("t.plain")(raising(Retry("no")))
    for step, attempts in [
        (node("a", "t.typed", retry={"max_attempts": 2}), 2),
        (node("a", "t.typed"), 3),
        (node("a", "t.plain"), 4),
    ]:
        instance = await launch(chain(step, retry={"max_attempts": 4, "backoff": [0]}))
        await failure_of(instance)
        assert (await instance.steps())[-1].attempt == attempts


async def test_an_uncounted_retry_comes_after_its_own_delay_with_the_same_arguments(
    app, launch, skip_time
):
    calls = []

    @app.step("t.a", retry={"max_attempts": 1, "backoff": [0]})
    async def handler(ctx, config):
        calls.append((ctx.idempotency_key, config))
        if ctx.attempt == 1:
            raise Retry("throttled", after="1h", counts=False)

    instance = await launch(chain(node("a", "t.a", {"at": ref("now")})))
    assert "the retry at" in (await until_waiting(instance)).why
    await skip_time(timedelta(hours=1))
    await instance.result(30)
    assert calls == [calls[0]] * 2


async def test_a_plain_function_runs_in_a_thread(app, launch):
    app.step("t.a")(lambda ctx: threading.get_ident())
    assert await (await launch(CALL)).result(30) != threading.get_ident()


async def test_a_handler_cannot_change_the_state_through_what_it_is_given(app, launch):
    kept = []

    @app.step("t.a")
    async def meddle(ctx, config):
        for given in (config["in"], config["own"], ctx.input, ctx.vars["v"], ctx.output("s")["v"]):
            given.append("x")
        kept.append(len(kept))
        return kept if len(kept) == 1 else config["own"]

    config = {"in": ref("input"), "own": []}
    output = [ref("input"), ref("vars.v"), ref("steps.a.output"), ref("steps.b.output")]
    steps = node("s", "set", {"v": []}), node("a", "t.a", config), node("b", "t.a", config)
    assert await (await launch(chain(*steps, output=output), [])).result(30) == [[], [], [0], ["x"]]


async def test_each_pass_of_a_loop_has_its_own_key_checkpoint_and_output(app, launch):
    @app.step("t.a", retry={"backoff": [0]})
    async def handler(ctx):
        if ctx.checkpoint is None:
            await ctx.progress({"key": ctx.idempotency_key})
            raise Retry("again")
        return [ctx.visit, ctx.attempt, ctx.checkpoint["key"]]

    @app.step("t.gather")
    async def gather(ctx):
        return await ctx.outputs("a")

    nodes = [START, node("l", "loop", {"max": 3}), node("a", "t.a"), node("g", "t.gather")]
    nodes.append(node("z", "end", {"output": ref("steps.g.output")}))
    instance = await launch(
        graph(nodes, ["start l", "l continue a", "a l", "l exhausted g", "g z"])
    )
    assert await instance.result(30) == [[n, 2, f"{instance.id}:a:{n}"] for n in (1, 2, 3)]
