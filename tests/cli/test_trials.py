from tests.support.graphs import chain


async def run(durable, write, output, *options):
    return await durable("run", write("flow.json", chain(output=output)), *options)


async def test_a_trial_replaces_a_published_version_only_when_told_to(durable, write, client):
    await client.publish("flow", chain(output="live"))
    assert (await run(durable, write, "live")).json == "live"
    for options in ([], ["--owner", "acme"]):
        refused = await run(durable, write, "mine", *options)
        assert (refused.status, "--replace" in refused.err) == (1, True)
    assert await client.for_owner("acme").run("flow", inline=True) == "live"
    assert len(await client.definitions.list()) == 1
    assert (await run(durable, write, "mine", "--replace")).json == "mine"


async def test_a_trial_replaces_its_own_until_that_is_published(durable, write, client):
    for output in ("first", "second"):
        assert (await run(durable, write, output)).json == output
    assert not (await client.publish("flow", chain(output="second"))).created
    assert (await run(durable, write, "third")).status == 1


async def test_a_trial_leaves_another_developers_alone(durable, write, monkeypatch):
    for login, status in (("u1", 0), ("u2", 1)):
        monkeypatch.setenv("LOGNAME", login)
        assert (await run(durable, write, login)).status == status


async def test_on_the_local_database_a_trial_replaces_anything(durable, write, monkeypatch):
    monkeypatch.delenv("DURABLE_DATABASE_URL")
    try:
        assert (await durable("publish", write("flow.json", chain(output="live")))).status == 0
        assert (await run(durable, write, "mine")).json == "mine"
    finally:
        await durable("db", "stop")
