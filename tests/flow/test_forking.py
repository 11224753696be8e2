from datetime import timedelta

import pytest

from durable import InvalidInput, NotForkable, ReplayMismatch, UnknownVersion, replay
from tests.support.dumps import dump, until_settled
from tests.support.graphs import START, chain, fan_out, graph, node, ref
from tests.support.travel import book, hear, undoable
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting

ABC = chain(book("a"), book("b"), book("c"))


def three_times(step):
    nodes = [START, node("loop", "loop", {"max": 3}), step, node("done", "end")]
    back = f"{step['id']} {'received' if step['type'] == 'wait' else 'next'} loop"
    return graph(nodes, ["start loop", f"loop continue {step['id']}", back, "loop exhausted done"])


async def inputs(instance):
    return [run.input["what"] for run in await instance.steps() if run.type == "t.book"]


@pytest.mark.parametrize("live", [False, True])
async def test_a_fork_repeats_no_kept_effect_and_leaves_the_original_as_it_was(
    db, launch, books, live
):
    original = await launch(chain(book("a"), book("b"), book("c"), hear()))
    await until_waiting(original)
    if not live:
        await original.signal("go")
        await original.result(30)
    await until_settled(db)
    before = await dump(db)

    fork = await original.fork("b", by="operator")
    await fork.signal("go", 2)
    assert await fork.result(30) == {"payload": 2}
    await until_settled(db)
    assert (await books.of(original), await books.of(fork)) == (["a", "b", "c"], ["b", "c"])
    assert before - await dump(db) == set()
    assert len({attempt.key for attempt in books.attempts}) == len(books.attempts) == 5

    history = await fork.history()
    assert history[:2] == (await original.history())[:2]
    assert (history[2].type, history[2].original, history[2].by) == (
        "forked",
        original.id,
        "operator",
    )
    assert await inputs(fork) == ["a", "b", "c"]
    described = await fork.describe()
    assert (described.id, described.forked_from) == (fork.id, original.id)


async def test_it_forks_at_every_visit_of_a_loop_and_of_a_fork(launch, books):
    original = await launch(three_times(book("a", ref("steps.loop.output.iteration"))))
    await original.result(30)
    second = await original.fork("loop", visit=2)
    await second.result(30)
    for source in (original, second):
        visits = [(run.node, run.visit) for run in await source.steps()]
        for place, (at, visit) in enumerate(visits):
            fork = await source.fork(at, visit=visit)
            await fork.result(30)
            assert await books.of(fork) == [str(n) for id, n in visits[place:] if id == "a"]
            assert [(run.node, run.visit) for run in await fork.steps()] == visits
            assert (await fork.describe()).forked_from == source.id


async def test_instance_id_is_the_originals_in_kept_steps_and_its_own_after(launch, books):
    me = ref("instance.id")
    steps = book("a", me), node("kept", "set", {"kept": me}), node("anew", "set", {"anew": me})
    original = await launch(chain(*steps, book("b", me), output=ref("vars")))
    await original.result(30)
    fork = await original.fork("anew")
    assert await fork.result(30) == {"kept": original.id, "anew": fork.id}
    assert await inputs(fork) == [original.id, fork.id]


async def test_a_failed_instance_is_forked_onto_a_fixed_version(client, launch, books):
    broken = chain(book("a"), book("b", ref("input.typo")))
    original = await launch(broken, {"name": "x"})
    assert (await failure_of(original)).code == "invalid_reference"
    fixed = chain(book("a", "changed"), book("check"), book("b", ref("input.name")))
    version = await client.publish("flow", fixed)

    fork = await original.fork("b", version=version)
    assert await fork.result(30) == "x"
    assert (await books.of(fork), await inputs(fork)) == (["check", "x"], ["a", "check", "x"])
    assert ((await fork.describe()).version, await fork.graph()) == (2, fixed)
    assert [replay(each, await fork.history()).output for each in (broken, fixed)] == ["x", "x"]

    again = await fork.fork("check")
    assert (await again.result(30), await inputs(again)) == ("x", ["a", "check", "x"])


async def test_a_version_without_the_node_runs_on_from_where_the_history_leads(
    client, launch, books
):
    original = await launch(ABC)
    await original.result(30)
    await client.publish("flow", chain(book("a")))
    fork = await original.fork("b", version=2)
    assert (await fork.result(30), await books.of(fork)) == ("a", [])


async def test_refusals_say_why_and_store_nothing(client, db, launch, books):
    original = await launch(chain(book("a"), book("b"), hear(), book("later")))
    await until_waiting(original)
    await client.publish("flow", chain(book("x"), book("b")))
    other = await client.publish("other", ABC)
    for error, words, at, options in [
        (ReplayMismatch, r'part at node "a".* would run "x"', "b", {"version": 2}),
        (NotForkable, 'Did you mean "later"', "latr", {}),
        (NotForkable, 'not reached "later"', "later", {}),
        (NotForkable, 'latest visit to "b" is 1', "b", {"visit": 2}),
        (UnknownVersion, "latest is 2", "b", {"version": 3}),
        (InvalidInput, "visit must be", "b", {"visit": 0}),
        (InvalidInput, "version must be", "b", {"version": "2"}),
        (InvalidInput, 'not "other"', "b", {"version": other}),
    ]:
        with pytest.raises(error, match=words):
            await original.fork(at, **options)
    await client.definitions.retire("flow")
    with pytest.raises(NotForkable, match="retired"):
        await original.fork("b")
    assert await db.fetchval("SELECT count(*) FROM instances") == 1


@pytest.mark.parametrize("first", [undoable("a"), fan_out("a", x=chain(undoable("inner")))])
async def test_it_undoes_only_its_own_visits_and_inherits_none_that_was_undone(
    launch, books, first
):
    original = await launch(chain(book("plain"), first, undoable("b"), hear()))
    await until_waiting(original, "hear")
    cancelled, spare = await original.fork("b"), await original.fork("hear")
    await until_waiting(cancelled, "hear")
    await cancelled.cancel()
    await until_cancelled(cancelled)
    assert books.undone == ["b"]
    await cancelled.fork("b")

    await original.cancel()
    for _ in ("asked for", "carried out"):
        for source in (original, spare):
            with pytest.raises(NotForkable, match='visit 1 of "a"'):
                await source.fork("b")
        await until_cancelled(original)
    await until_waiting(await original.fork("a"), "hear")


async def test_a_fork_at_a_failed_end_has_nothing_inherited_to_undo(client, launch, books):
    failing = chain(undoable("a"), hear())
    failing["nodes"][-1]["config"] = {"status": "failed"}
    await client.publish("flow", failing)
    original = await launch(chain(undoable("a"), hear()))
    await original.signal("go")
    await original.result(30)
    fork = await original.fork("done", version=1)
    assert ((await failure_of(fork)).code, books.undone) == ("ended_by_graph", [])


async def test_it_hears_again_only_the_events_taken_after_its_visit(client, launch):
    original = await launch(three_times(hear(correlation="c")))
    for n in (1, 2, 3):
        await client.emit("go", n, correlation="c")
    await original.result(30)
    fork = await original.fork("hear", visit=2)
    await fork.result(30)
    assert [run.output["payload"] for run in await fork.steps() if run.node == "hear"] == [1, 2, 3]


async def test_events_that_branches_took_count_by_when_their_fan_ran(client, launch):
    original = await launch(three_times(fan_out("fan", x=chain(hear(correlation="c")))))
    for n in (1, 2, 3):
        await client.emit("go", n, correlation="c")
    await original.result(30)
    fork = await original.fork("fan", visit=2)
    await fork.result(30)
    heard = [run.output["results"]["x"] for run in await fork.steps() if run.node == "fan"]
    assert heard == [{"payload": n} for n in (1, 2, 3)]
    assert len(await client.instances(parent=fork.id)) == 2


async def test_signals_stay_with_the_original(db, launch):
    original = await launch(chain(hear()))
    await original.signal("go", "first")
    await original.result(30)
    fork = await original.fork("hear")
    await until_waiting(fork)
    await fork.signal("go", "second")
    assert await fork.result(30) == {"payload": "second"}


async def test_its_timeout_counts_from_the_fork(launch, books, skip_time):
    original = await launch(chain(book("a"), hear(), timeout="1h"))
    await until_waiting(original)
    await skip_time(timedelta(hours=2))
    assert (await failure_of(original)).code == "instance_timeout"
    waiting = await until_waiting(await original.fork("hear"))
    assert waiting.waiting_for[-1].due_at - waiting.started_at == timedelta(hours=1)
    assert waiting.started_at - (await original.describe()).started_at > timedelta(hours=2)


async def test_an_inherited_pause_failure_and_retry_are_only_history(db, launch, books):
    books.broken = {"a"}
    original = await launch(chain(hear(), book("a"), book("b"), hear("last")))
    await until_waiting(original)
    await original.pause()
    await original.resume()
    await original.signal("go")
    await failure_of(original)
    books.broken = set()
    await original.retry()
    await until_waiting(original, "last")
    await original.pause()
    fork = await original.fork("b")
    await until_waiting(fork, "last")
    assert {"paused", "ended", "retried"} <= {event.type for event in await fork.history()}
    assert await books.of(fork) == ["b"]


@pytest.mark.parametrize("on_conflict", ["skip", "replace"])
async def test_it_queues_for_its_originals_slot(db, launch, books, on_conflict):
    original = await launch(chain(book("a"), hear(), concurrency={"on_conflict": on_conflict}))
    await until_waiting(original, "hear")
    fork = await original.fork("a")
    await until_settled(db)
    assert "settings.concurrency" in (await fork.describe()).why
    await original.signal("go")
    await original.result(30)
    await until(lambda: books.of(fork))


async def test_it_takes_the_slot_that_its_new_version_asks_for(client, db, launch, books):
    original = await launch(chain(book("a")), {"key": 1})
    await original.result(30)
    holder = await launch(
        chain(book("a"), hear(), concurrency={"key": ref("input.key")}), {"key": 1}
    )
    await until_waiting(holder, "hear")
    fork = await original.fork("a", version=2)
    await until_settled(db)
    assert "settings.concurrency" in (await fork.describe()).why
    await holder.terminate()
    await until(lambda: books.of(fork))


async def test_it_has_its_originals_owner_subject_and_user(app, client, start_worker, invoices):
    started = []

    @app.on("instance.started")
    async def note(event):
        started.append(event.instance_id)

    reads = chain(node("a", "set", {"n": ref("subject.number")}))
    await client.publish("flow", reads, subject_type="invoice")
    await start_worker()
    subject = await invoices.add(tenant="acme", number="old")
    original = await client.start("flow", subject=subject, by="u1")
    await original.result(30)
    await invoices.change(subject, number="new")
    mine = client.for_owner("acme").instance(original.id)
    forks = [await mine.fork("a"), await mine.fork("done", by="u2")]
    assert [await fork.result(30) for fork in forks] == [{"n": "new"}, {"n": "old"}]
    described = await client.for_owner("acme").instance(forks[1].id).describe()
    assert (described.owner, described.subject, described.started_by) == (
        "acme",
        ("invoice", str(subject[1])),
        "u1",
    )
    await until(lambda: sorted(started) == [original.id, *(fork.id for fork in forks)])


async def test_a_fork_of_a_branch_runs_its_inline_graph_with_no_parent(client, db, launch, books):
    parent = await launch(chain(fan_out("fan", x=chain(book("a"), hear(), book("b")))))
    (child,) = await until(lambda: client.instances(parent=parent.id, status="waiting"))
    fork = await client.instance(child.id).fork("hear")
    await fork.signal("go")
    assert (await fork.result(30), (await fork.describe()).parent_id) == ("b", None)
    await until_settled(db)
    assert (await parent.describe()).status == "waiting"


async def test_a_fork_of_a_restarted_instance_restarts_as_itself(client, launch, books):
    rounds = chain(book("a", ref("input")), hear(correlation="c"))
    rounds["nodes"][-1]["config"] = {"restart": {"input": ref("steps.hear.output.payload")}}
    original = await launch(rounds, "first")

    def booked(instance, *what):
        async def all_of_it():
            return await books.of(instance) == list(what)

        return until(all_of_it)

    await client.emit("go", "second", correlation="c")
    await booked(original, "first", "second")
    await original.terminate()
    fork = await original.fork("a")
    await client.emit("go", "third", correlation="c")
    await booked(fork, "second", "third")
    assert (await fork.describe()).forked_from == original.id
    assert (await fork.history())[0].instance_id == fork.id
