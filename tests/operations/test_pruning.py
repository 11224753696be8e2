import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest

from durable import ConfigurationError, InvalidInput, NotRetryable, Pruned, UnknownInstance
from durable.runtime.operations import pruning
from durable.runtime.operations.retention import check_ages
from durable.store.deleting import delete_instances
from durable_worker import Worker
from tests.support.approvals import until_blocked
from tests.support.dumps import dump, until_settled
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import failure_of, until, until_waiting

DOES = chain(node("a", "t.do", {"name": ref("input")}))
DOES_ITEM = chain(node("a", "t.do", {"name": ref("input.item")}))
HEAR = node("hear", "wait", {"event": "go"})
DAY = timedelta(days=1)
NOTHING = Pruned(0, 0, 0, held_back=0)

pytestmark = pytest.mark.usefixtures("broken")


def mapping(inner=DOES_ITEM, **config):
    return node("each", "map", {"items": ref("input"), "graph": inner, **config})


def detaching(key):
    child = node("child", "start_workflow", {"definition": key, "input": ref("input")})
    done = node("done", "end", {"output": ref("steps.child.output.instance")})
    return graph([START, child, done], ["start child", "child started done"])


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(pruning, "BATCH", 4)


@pytest.fixture
async def one_of_each(client, launch):
    completed = await launch(DOES, "good")
    failed = await client.start("flow", "bad")
    await client.publish("waits", chain(HEAR))
    cancelled, live = await client.start_many("waits", [1, 2])
    await cancelled.terminate()
    await completed.result(30)
    await failure_of(failed)
    return live


async def test_each_outcome_has_its_own_age(client, one_of_each, skip_time):
    ages = {"completed": "7d", "failed": "90d"}
    await skip_time(6 * DAY)
    assert await client.prune(ages) == NOTHING
    await skip_time(2 * DAY)
    assert await client.prune(ages) == Pruned(1, 0, 0, held_back=0)
    await skip_time(90 * DAY)
    assert await client.prune(ages) == Pruned(0, 1, 0, held_back=0)
    assert await client.prune("1d") == Pruned(0, 0, 1, held_back=0)
    assert [found.id for found in await client.instances()] == [one_of_each.id]


async def test_age_counts_from_the_end(client, launch, skip_time):
    instance = await launch(chain(HEAR))
    await skip_time(30 * DAY)
    await instance.signal("go")
    await instance.result(30)
    assert await client.prune("1d") == NOTHING


@pytest.mark.parametrize("items", [3, 11], ids=["in one batch", "in several"])
@pytest.mark.usefixtures("small_batches")
async def test_a_tree_leaves_no_row_and_a_dry_run_counts_it(client, db, start_worker, items):
    inner = chain(node("two", "map", {"items": [1, 2][: items // 5], "graph": DOES_ITEM}))
    await client.publish("flow", chain(mapping(inner)))
    before = await dump(db)
    await start_worker()
    for key in "ab":
        await client.run("flow", list(range(items)), idempotency_key=key)
    await until_settled(db)
    stored, whole = await dump(db), Pruned(2 * (1 + items + items * (items // 5)), 0, 0, 0)

    assert await client.prune(0, dry_run=True) == whole
    assert await dump(db) == stored
    assert await client.prune(0) == whole
    assert await dump(db) == before


@pytest.mark.parametrize("items", [2, 9], ids=["in one batch", "in several"])
@pytest.mark.usefixtures("small_batches")
async def test_one_child_that_must_stay_keeps_its_whole_tree(client, db, launch, items):
    instance = await launch(chain(mapping(on_error="collect")), [*range(items), "bad"])
    await instance.result(30)
    await until_settled(db)
    assert await client.prune({"completed": 0}) == Pruned(0, 0, 0, held_back=1)
    assert await client.prune(0) == Pruned(1 + items, 1, 0, held_back=0)


async def test_a_live_child_keeps_its_parent_and_a_live_parent_its_children(client, launch):
    await client.publish("waits", chain(HEAR))
    child = client.instance(await (await launch(detaching("waits"))).result(30))
    await until_waiting(await launch(chain(mapping(), HEAR), [1, 2]), "hear")
    assert await client.prune(0) == Pruned(0, 0, 0, held_back=1)
    await child.terminate()
    assert await client.prune(0) == Pruned(1, 0, 1, held_back=0)


async def test_the_children_of_earlier_lives_go_while_their_parent_lives_on(
    client, db, launch, count
):
    again = node("again", "end", {"restart": {"input": ref("input")}})
    nodes, edges = (
        [START, mapping(), HEAR, again],
        ["start each", "each hear", "hear received again"],
    )
    instance = await launch(graph(nodes, edges), [1, 2])
    for life in (2, 3):
        await instance.signal("go")
        await until(lambda life=life: db.fetchval("SELECT count(*) = $1 FROM fans", life))
    await until_waiting(instance, "hear")
    current = await client.instances(parent=instance.id, limit=2)

    assert await client.prune(0) == Pruned(4, 0, 0, held_back=0)
    assert await client.instances(parent=instance.id) == current
    assert await count("fans") == 1


async def test_an_instance_stays_until_its_messages_are_carried(app, client, launch, count):
    released = asyncio.Event()

    @app.on("instance.completed")
    async def listener(event):
        await released.wait()

    await (await launch(DOES, 1)).result(30)
    assert await client.prune(0) == Pruned(0, 0, 0, held_back=1)
    released.set()

    async def carried():
        return not await count("outbox")

    await until(carried)
    assert (await client.prune(0)).total == 1


async def test_an_instance_stays_until_it_has_left_its_slot(client, db, start_worker):
    await client.publish("flow", chain(HEAR, concurrency={"key": "k", "max": 1}))
    await (await client.start("flow")).terminate()
    assert await client.prune(0) == Pruned(0, 0, 0, held_back=1)
    await start_worker()
    await until_settled(db)
    assert (await client.prune(0)).total == 1


async def test_a_failed_compensation_stays_until_it_is_made(client, launch, broken):
    broken.add("undo")
    undone = node("a", "t.do", compensate={"type": "t.do", "config": {"name": "undo"}})
    instance = await launch(chain(undone, node("b", "t.do", {"name": "bad"})))
    assert (await failure_of(instance)).code == "compensation_failed"
    assert await client.prune(0) == Pruned(0, 0, 0, held_back=1)
    broken.remove("undo")
    await instance.retry()
    assert (await failure_of(instance)).code == "broken"
    assert (await client.prune(0)).total == 1


@pytest.mark.parametrize("held", ["fans", "instances WHERE parent_id IS NOT NULL LIMIT 1"])
async def test_a_tree_that_someone_is_using_is_skipped_whole(client, db, launch, count, held):
    await (await launch(chain(mapping()), [1, 2])).result(30)
    await (await launch(DOES, 1)).result(30)
    await until_settled(db)
    async with db.transaction():
        await db.execute(f"SELECT FROM {held} FOR UPDATE")
        assert (await client.prune(0)).total == 1
    assert await count("instances") == 3


async def test_a_retry_that_loses_to_a_prune_says_that_the_instance_is_gone(client, db, launch):
    await failure_of(instance := await launch(DOES, "bad"))
    async with db.transaction():
        await delete_instances(client._session.db, [instance.id], db)
        retry = asyncio.create_task(instance.retry())
        await until_blocked(db, 1)
    with pytest.raises(UnknownInstance):
        await retry


@pytest.mark.usefixtures("small_batches")
async def test_racing_prunes_and_retries_leave_only_whole_trees(client, db, launch, broken):
    flow = chain(mapping(), node("b", "t.do", {"name": "bad"}), HEAR)
    instances = [await launch(flow, list(range(n % 8))) for n in range(24)]
    for instance in instances:
        await failure_of(instance)
    await until_settled(db)
    broken.clear()
    retried = {}

    async def retry():
        for n, instance in list(enumerate(instances))[::-1]:
            with suppress(UnknownInstance):
                await instance.retry()
                retried[instance.id] = n % 8

    *prunes, _ = await asyncio.gather(client.prune(0), client.prune(0), retry())
    prunes.append(await client.prune(0))

    left = await client.instances(limit=1_000)
    assert {
        i.id: sum(c.parent_id == i.id for c in left) for i in left if not i.parent_id
    } == retried
    assert len(left) == len(retried) + sum(retried.values())
    assert sum(each.total for each in prunes) == 24 + 3 * sum(range(8)) - len(left)


async def test_the_rest_of_a_tree_that_lost_its_head_cannot_be_retried_and_goes_next(
    client, db, launch
):
    await failure_of(instance := await launch(chain(mapping(concurrency=1)), [1, "bad", 2]))
    await until_settled(db)
    async with db.transaction():
        await delete_instances(client._session.db, [instance.id], db)
    (child,) = await client.instances(status="failed")
    with pytest.raises(NotRetryable, match="parent has been deleted"):
        await client.instance(child.id).retry()
    assert await client.prune(0) == Pruned(1, 1, 0, held_back=0)


async def test_workers_prune_only_with_retain(client, one_of_each, start_worker, skip_time, count):
    await skip_time(8 * DAY)
    await until(lambda: count("sweeps"))
    assert await count("instances") == 4
    for _ in range(2):
        await start_worker(retain="7d,failed=90d")

    async def pruned():
        return sorted(found.status for found in await client.instances()) == ["failed", "waiting"]

    await until(pruned)


@pytest.mark.parametrize(
    ("given", "days"),
    [
        (DAY, (1, 1, 1)),
        ("failed=P2D", (None, 2, None)),
        ("failed = 3d, 1d", (1, 3, 1)),
        ({"completed": 86_400, "cancelled": "0s"}, (1, None, 0)),
    ],
)
def test_ages_are_read_in_each_form(given, days):
    ages = check_ages(given, "retain")
    assert tuple(ages[name].days if name in ages else None for name in pruning.OUTCOMES) == days


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("complete=7d", 'Did you mean "completed"'),
        ({"running": "7d"}, 'not for "running"'),
        ("30", 'needs a unit, as in "30d"'),
        ("7d,8d", "two ages"),
        ("-P1D", "negative"),
        *((nothing, "older_than") for nothing in (None, "", {}, {"failed": None}, "7d,", True)),
    ],
)
async def test_ages_that_make_no_sense_are_refused(client, given, words):
    with pytest.raises(InvalidInput, match=words):
        await client.prune(given)


def test_a_worker_refuses_a_retention_that_it_would_not_carry_out(app, url):
    with pytest.raises(ConfigurationError, match="timers role"):
        Worker(app, url, roles=["steps"], retain="7d")
    with pytest.raises(ConfigurationError, match="retain"):
        Worker(app, url, retain="soon")
