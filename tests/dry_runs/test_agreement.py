"""A dry run, a live run and a replay of a generated workflow take one course.

`DURABLE_TEST_EXAMPLES=1000 pytest --timeout 0` on this file makes the search a long one.
"""

import os
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings

from durable import App, dry_run, explore, replay
from tests.support import generated
from tests.support.graphs import chain, node, ref
from tests.support.waiting import until

EXAMPLES = int(os.environ.get("DURABLE_TEST_EXAMPLES", "25"))
seeded = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
# A live run's clock also moves while it works, though by far less than any generated duration.
SAME_TIME = 1_000

AT_REST = """
SELECT now, (SELECT min(due_at) FROM waits) AS due_at, EXISTS (SELECT FROM queue) AS live,
       ARRAY(SELECT DISTINCT w.instance_id::text FROM waits w WHERE event ~ '^n') AS listening
FROM {}.now() AS now
WHERE NOT EXISTS (SELECT FROM queue WHERE ready_at IS NOT NULL OR worker_id IS NOT NULL)
  AND NOT EXISTS (SELECT FROM fan_words) AND NOT EXISTS (SELECT FROM deliveries)
  AND NOT EXISTS (SELECT FROM waits WHERE due_at <= now)
"""


@pytest.fixture
def app():
    app = App()
    generated.register(app)
    return app


@pytest.fixture
async def run_live(client, db, schema, start_worker, skip_time):
    """Runs a workflow on a worker, skipping to each deadline and sending each planned event."""
    await start_worker()

    async def planned_events(workflow, listening):
        for instance in map(client.instance, listening):
            wait = next(step for step in await instance.steps() if step.status == "waiting")
            plan = generated.at_visit(workflow.waits[wait.node], wait.visit)
            if "after" in plan:
                yield wait.started_at + timedelta(seconds=plan["after"]), instance, wait.node

    async def run(workflow):
        await client.publish("flow", workflow.graph)
        root = await client.start("flow", workflow.input)
        while (rest := await until(lambda: db.fetchrow(AT_REST.format(schema))))["live"]:
            coming = [each async for each in planned_events(workflow, rest["listening"])]
            due_at, instance, event = min(
                [(rest["due_at"], None, None), *coming], key=lambda e: e[0]
            )
            await skip_time(due_at - rest["now"])
            if instance:
                await instance.signal(event, event)
        return root

    return run


def told(step):
    """Messages and details name instances, whose ids differ."""
    output = step.output["results"] if step.type == "map" and step.output else step.output
    return (
        (step.node, step.type, step.visit, step.attempt, step.phase, step.status, step.outcome),
        (step.input, None if step.type == "delay" else output, step.error and step.error.code),
    )


def ending(instance):
    return (
        instance.status,
        instance.node,
        instance.output,
        instance.failure and instance.failure.code,
    )


async def assert_same_course(client, graph, dry, live):
    steps, description = await live.steps(), await live.describe()
    assert [told(step) for step in steps] == [told(step) for step in dry.steps]
    replayed = replay(graph, await live.history())
    assert ending(description) == ending(dry) == ending(replayed)
    assert description.vars == dry.vars == replayed.vars
    assert [(step.started_at - description.started_at).total_seconds() for step in steps] == (
        pytest.approx(
            [(step.started_at - dry.started_at).total_seconds() for step in dry.steps],
            abs=SAME_TIME,
        )
    )
    children = await client.instances(parent=live.id, limit=1000)
    walked = [child for step in dry.steps for child in step.children]
    for dry_child, child in zip(walked, sorted(child.id for child in children), strict=True):
        await assert_same_course(client, graph, dry_child, client.instance(child))


def echo(id, n, **keys):
    return node(id, "gen.echo", {"n": n, "fails_on": 0}, **keys)


# A short search seldom has children that are undone after they have completed.
UNDONE = chain(
    echo(
        "book",
        1,
        compensate={"type": "gen.echo", "config": {"n": ref("input.item"), "fails_on": 0}},
    )
)
SAGAS = [
    chain(node("each", "map", {"items": items, "graph": UNDONE}), echo("fail", 0))
    for items in ([1, 2], [1, 0])
]


@seeded
@example(workflow=generated.Workflow(SAGAS[0], {}))
@example(workflow=generated.Workflow(SAGAS[1], {}))
@given(workflow=generated.workflows())
async def test_a_dry_run_a_live_run_and_a_replay_agree(app, client, run_live, workflow):
    dry = dry_run(workflow.graph, workflow.input, app=app, assume=workflow.assume, timeout=100)
    assert dry.stopped is None
    await assert_same_course(client, workflow.graph, dry, await run_live(workflow))


@settings(seeded, max_examples=EXAMPLES // 3)
@given(workflow=generated.workflows(depth=1))
def test_exploring_reaches_every_node_that_a_planned_run_does(app, workflow):
    run = dry_run(workflow.graph, workflow.input, app=app, assume=workflow.assume, timeout=100)
    found = explore(workflow.graph, workflow.input, app=app, timeout=100)
    assert {node for path in found.paths for node in path.path} >= set(run.path)
