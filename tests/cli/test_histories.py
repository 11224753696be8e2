import json

import pytest

from tests.support.dumps import until_settled
from tests.support.graphs import chain, node
from tests.support.travel import hear

TWICE = chain(hear(), hear("again"))
ONCE = chain(hear(), node("note", "set", {"n": 1}))


@pytest.fixture
async def instances(client, db, start_worker):
    """One at its first wait, one at its second, and one that has completed."""
    await client.publish("flow", TWICE)
    started = await client.start_many("flow", range(3))
    for signals, instance in enumerate(started):
        for _ in range(signals):
            await instance.signal("go", "heard")
    await start_worker()
    await until_settled(db)
    return [instance.id for instance in started]


async def test_stored_histories_are_checked_against_what_was_stored(durable, db, instances):
    outcome = await durable("replay")
    assert (outcome.status, outcome.out) == (0, "3 of 3 replayed.\n")
    await db.execute("UPDATE instances SET ending = replace(ending, 'heard', 'forged')")
    for arguments in ([instances[2]], ["--status", "completed"]):
        outcome = await durable("replay", *arguments)
        assert outcome.status == 1
        assert f'{instances[2]}: Its output is recorded as {{"payload": "forged"}}' in outcome.out


async def test_against_says_which_live_instances_could_move(durable, write, instances):
    outcome = await durable("replay", "--definition", "flow", "--against", write("new.json", ONCE))
    parts, moves, summary = outcome.out.splitlines()
    assert parts.startswith(f'{instances[1]}: They part at node "again"')
    assert (moves, summary) == (f"{instances[0]}: could move", "1 of 2 could move.")
    assert outcome.status == 1
    verdicts = (await durable("replay", instances[0], "--against", "new.json", "--json")).json
    assert verdicts == [{"id": instances[0], "mismatch": None}]
    for arguments, words in [
        (["--against", "new.json"], "required filter"),
        (["--against", "new.json", "--definition", "flwo"], 'Did you mean "flow"'),
        (["--against", write("bad.json", chain(node("c", "condition"))), "x.json"], "bad.json"),
    ]:
        outcome = await durable("replay", *arguments)
        assert (outcome.status, words in outcome.err) == (1, True)


async def test_an_exported_history_replays_with_no_database(
    durable, client, write, instances, monkeypatch, tmp_path
):
    await client.instance(instances[0]).upgrade(await client.publish("flow", ONCE))
    exports = [(await durable("history", id)).json for id in instances]
    files = [write(f"{number}.json", export) for number, export in enumerate(exports)]
    (tmp_path / files[2]).write_text(json.dumps(exports[2]), "utf-16")  # As PowerShell's > does.
    monkeypatch.setenv("DURABLE_DATABASE_URL", "nonsense")
    assert (await durable("replay", *files)).out == "3 of 3 replayed.\n"
    outcome = await durable("replay", *files[:2], "--against", write("new.json", ONCE))
    assert (outcome.status, outcome.out.splitlines()[-1]) == (1, "1 of 2 could move.")

    done = exports[2]
    deadline = {"type": "fact_read", "at": done["history"][0]["at"], "fact": "deadline", "value": 1}
    timed = done["graph"] | {"settings": {"timeout": "1h"}}
    for document, words in [
        (done | {"history": done["history"][:-1]}, 'status is recorded as "completed"'),
        (done | {"history": done["history"][1:]}, "The history has step_parked"),
        (done | {"history": []}, "empty"),
        (done | {"history": [done["history"][0], deadline], "graph": timed}, "malformed"),
        (done | {"graph": ONCE}, 'node "again"'),
        (done | {"graph": {}}, "nodes"),
        (TWICE, "not an exported history"),
        ([], "not an exported history"),
    ]:
        outcome = await durable("replay", write("bad.json", document), "missing.json", files[0])
        assert (outcome.status, outcome.out.splitlines()[-1]) == (1, "1 of 3 replayed.")
        assert words in outcome.out.splitlines()[0]
