from pathlib import Path

import pytest

from tests.support.graphs import START, chain, graph, node, ref

SAMPLES = Path(__file__).parents[3] / "shared" / "graphs"
REMINDERS = graph(
    [
        START,
        node("pay", "wait", {"event": "paid", "timeout": "7d"}),
        node("remind", "a.remind", {"to": ref("input.email")}),
        node("done", "end"),
    ],
    ["start pay", "pay received done", "pay timed_out remind", "remind pay"],
    timezone="Europe/Vienna",
)


@pytest.fixture(autouse=True)
def no_database(surroundings, monkeypatch):
    monkeypatch.setenv("DURABLE_DATABASE_URL", "not a URL")


async def test_the_timeline_says_what_happens_when_and_what_was_assumed(durable, write):
    done = await durable(
        "dry-run",
        write("a.json", REMINDERS),
        "--at",
        "2030-01-31T09:00",
        "--assume",
        "pay=timed_out,received",
        "--assume",
        'remind={"failures": 1}',
    )
    lines = [" ".join(line.split()) for line in done.out.splitlines()]
    assert (done.status, lines[0]) == (0, "AT (Europe/Vienna) NODE TOOK BASIS RESULT INPUT")
    assert 'Thu 2030-02-07 09:00:01 remind, attempt 2 assumed {"to": "<input.email>"}' in lines
    assert 'It would complete at "done" after 7d.' in lines
    assert lines[lines.index("Made up:") + 1] == 'input = {"email": "<input.email>"}'


async def test_exploring_fails_on_a_fault(durable, write):
    done = await durable("dry-run", write("a.json", REMINDERS), "--explore", "--input", "{}")
    assert done.status == 1
    assert "Path 2: start > pay > remind\n" in done.out
    assert "Not reached:\n  remind > pay, on next\n" in done.out
    assert 'On path 2, node "remind": invalid_reference' in done.out


async def test_children_are_shown_and_users_text_stays_text(durable, write):
    parent = chain(node("each\x1b", "map", {"items": list(range(9)), "definition": "child"}))
    child = write("child.json", chain(node("nap", "delay", {"for": 5})))
    arguments = "dry-run", write("a.json", parent), "--definition", child, "--max-items", 2
    out = (await durable(*arguments)).out
    assert ("[each\\x1b.1]" in out, "[7 more]" in out, "\x1b" in out) == (True, True, False)
    assert (await durable(*arguments, "--json")).json["steps"][1]["unwalked"] == 7


@pytest.mark.parametrize("assume", ["pay", "pay=late", "pay={"])
async def test_a_bad_assumption_is_refused(durable, write, assume):
    done = await durable("dry-run", write("a.json", REMINDERS), "--assume", assume)
    assert (done.status, done.out, "assume" in done.err) == (1, "", True)


@pytest.mark.skipif(not SAMPLES.exists(), reason="The sample graphs are not here.")
@pytest.mark.parametrize("name", ["expense-approval", "invoice-reminders", "lease-renewal"])
async def test_the_sample_graphs_need_no_app_and_no_samples(durable, name):
    file = SAMPLES / f"{name}.json"
    assert (await durable("dry-run", file, "--json")).json["status"] == "completed"
    found = (await durable("dry-run", file, "--explore", "--json")).json
    assert (found["unreached"], found["forced"], found["faults"]) == ([], [], [])
