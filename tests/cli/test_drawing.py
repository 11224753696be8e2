from durable.drawing import mermaid, svg
from tests.support.graphs import chain, node

ORDER = chain(node("a", "set", {"n": 1}))


async def test_a_file_is_drawn_with_no_database(durable, write, monkeypatch):
    monkeypatch.setenv("DURABLE_DATABASE_URL", "not a URL")
    outcome = await durable("draw", write("order.json", ORDER))
    assert (outcome.status, outcome.out) == (0, svg(ORDER, title="order") + "\n")


async def test_a_key_draws_the_current_version(durable, client):
    await client.publish("order", chain(node("old", "set")))
    await client.publish("order", ORDER)
    assert (await durable("draw", "order", "--format", "mermaid")).out == mermaid(ORDER) + "\n"


async def test_what_cannot_be_drawn_is_named(durable, write, client):
    for source, words in [
        ("no.json", "no.json: there is no such file"),
        (write("bad.json", {"edges": []}), "bad.json: nodes"),
        ("nothing", '"nothing"'),
        ("k" * 600, "512"),
    ]:
        outcome = await durable("draw", source)
        assert (outcome.status, outcome.out) == (1, "")
        assert words in outcome.err
