import re

from durable import Retry
from tests.support.graphs import chain, node
from tests.support.waiting import until_waiting


async def test_show_says_why_an_instance_waits_and_lists_its_attempts(durable, client, app):
    @app.step("test.flaky", retry={"backoff": [0]})
    async def flaky(ctx):
        if ctx.attempt == 1:
            raise Retry("busy", "Try later.")
        return {"n": 7}

    await client.publish("k", chain(node("a", "test.flaky"), node("b", "wait", {"event": "go"})))
    instance = await client.start_inline("k")
    await until_waiting(instance, "b")

    shown = (await durable("show", instance.id)).out
    assert re.search(r"Status +waiting", shown)
    assert 'It is waiting for the event "go".' in shown
    assert re.search(r"a +1 +failed .* busy: Try later\.\n.* a +2 +completed .*\"n\": 7", shown)
    report = (await durable("show", instance.id, "--json")).json
    assert report["waiting_for"][0]["event"] == "go"
    assert [run["status"] for run in report["steps"][1:]] == ["failed", "completed", "waiting"]


async def test_list_filters_and_pages(durable, client):
    for key in ("a", "b"):
        await client.publish(key, chain(node("n", "set", {"n": 1}), output=1))
    first, second, _ = [await client.start(key) for key in "aab"]
    await first.terminate()

    page = await durable("list", "--definition", "a", "--limit", 1)
    assert re.fullmatch(rf"ID .*\n{second.id} +a v1 +running .*\n", page.out)
    assert f"--cursor {second.id}" in page.err
    assert (await durable("list", "b", "--on-version", 2, "--json")).json == []
    assert len((await durable("list", "a", "--since", "2000-01-01", "--json")).json) == 2
    assert "Name one definition" in (await durable("list", "a", "--definition", "b")).err
    for option in (["--cursor", second.id], ["--status", "cancelled"]):
        assert [i["id"] for i in (await durable("list", *option, "--json")).json] == [first.id]
