import pytest

from tests.support.graphs import chain, node


@pytest.fixture(autouse=True)
async def published(client):
    await client.publish("any", chain(node("a", "set", {"n": 1}), output=1))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_is_read_in_any_unicode_encoding(durable, client, tmp_path, encoding):
    (tmp_path / "in.json").write_bytes('{"name":\r\n"Zoë"}'.encode(encoding))
    started = (await durable("start", "any", "--input", "@in.json", "--json")).json
    assert (await client.instance(started["id"]).describe()).input == {"name": "Zoë"}


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("{id: 1}", "--input is not JSON: line 1, column 2"),
        ("", "--input is not JSON"),
        ("in.json", "--input @FILE"),
        ("@missing.json", "--input @missing.json cannot be read: No such file"),
        ("@noted.json", "line 1, column 1: JSON has no comments"),
        ("@latin.json", "Save it as UTF-8"),
        ('{"a": 1, "a": 2}', 'the key "a" is a duplicate'),
        ('{"a": NaN}', "input.a is nan"),
        pytest.param("[" * 100_000, "limit of 64 levels", id="deep"),
    ],
)
async def test_bad_json_is_explained_and_starts_nothing(durable, client, tmp_path, argument, cause):
    (tmp_path / "latin.json").write_bytes('"Zoë"'.encode("latin-1"))
    (tmp_path / "noted.json").write_text("// note\n{}")
    outcome = await durable("start", "any", "--input", argument)
    assert (outcome.status, outcome.out) == (1, "")
    assert cause in outcome.err
    assert await client.instances() == []
