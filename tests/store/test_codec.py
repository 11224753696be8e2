import pytest
from cryptography.fernet import Fernet
from pydantic import BaseModel

from durable import App, Client, CodecError, ConfigurationError, Retry
from examples.encryption.fernet_codec import FernetCodec
from tests.support.dumps import dump
from tests.support.graphs import chain, node, ref, triggered
from tests.support.waiting import until, until_cancelled, until_waiting

SECRET = "card-4242"
OLD_KEY, NEW_KEY = Fernet.generate_key(), Fernet.generate_key()
HEAR = node("hear", "wait", {"event": "go"})
ECHO = chain(HEAR, output=ref("input"))


@pytest.fixture
def app():
    return App(codec=FernetCodec(OLD_KEY))


async def test_no_payload_reaches_a_table_bare(app, client, db, start_worker):
    heard = []

    @app.step("t.keep", retry={"backoff": [0]})
    async def keep(ctx, config: dict):
        async def book(db):
            return config["it"]

        if ctx.attempt == 1:
            await ctx.progress(await ctx.once("book", book))
            raise Retry("again", config["it"], after=0.01)
        return [ctx.checkpoint, await ctx.once("book", book), await ctx.recall("book")] * 200

    @app.on("step.completed")
    async def listen(event):
        heard.append(event.data["output"])
        raise ConnectionError(event.data)  # So that its messages stay in the outbox.

    it = ref("trigger.payload")
    ask = {"approvers": [{"kind": "user", "id": "u1"}], "title": it, "data": it}
    each = {"items": [it, it], "concurrency": 1, "graph": ECHO}
    flow = triggered(
        {"trigger": "event", "event": "paid"},
        node("keep", "t.keep", {"it": it}),
        node("ask", "approval", ask),
        node("each", "map", each),
        output=ref("steps.each.output"),
    )
    flow["edges"][2]["outcome"] = "approved"
    flow["edges"].append({"from": "ask", "outcome": "rejected", "to": "each"})
    await client.publish("flow", flow)
    await client.publish("echo", ECHO)
    acme = client.for_owner("acme")
    await acme.emit("paid", SECRET)
    doomed = await acme.start("echo", SECRET, idempotency_key="k")
    assert await acme.start("echo", SECRET, idempotency_key="k") == doomed
    await doomed.cancel(SECRET)
    assert SECRET not in str(await dump(db))

    await start_worker()
    assert (await until_cancelled(doomed)).reason == SECRET
    (request,) = await until(lambda: acme.approvals.pending(user="u1"))
    decided = await acme.approvals.decide(request.id, user="u1", approve=True, comment=SECRET)
    assert {decided.title, decided.data, decided.decisions[0].comment} == {SECRET}
    instance = acme.instance(request.instance_id)
    await until(lambda: acme.instances(parent=instance.id, status="waiting"))
    await until(lambda: db.fetchval("SELECT max(last_error) FROM outbox"))
    tables = await dump(db)
    assert {"snapshots", "fan_items", "outbox", "checkpoints"} <= {table for table, _ in tables}
    assert SECRET not in str(tables)

    await instance.signal("go", SECRET)
    assert (await instance.result(30))["results"][1]["item"] == SECRET
    assert [SECRET] * 600 in heard
    fork = await doomed.fork("hear")
    await until_waiting(fork)
    await fork.upgrade(await client.publish("echo", chain(HEAR)))
    await fork.verify()
    assert SECRET not in str(await dump(db))
    assert SECRET in str([record async for record in client.owners.export("acme")])


@pytest.mark.parametrize(
    "trigger",
    [
        {"trigger": "event", "event": "paid"},
        {"trigger": "schedule", "cron": "@daily", "for_each": {}},
    ],
)
async def test_the_error_of_a_triggers_loader_is_not_stored_bare(app, env, client, db, trigger):
    class Card(BaseModel):
        number: int

    def scan(after):
        return [] if after else ["1"]

    app.subject("card", Card, load=lambda: {"number": SECRET}, scan=scan)
    await client.publish("flow", triggered(trigger, HEAR), subject_type="card")
    async with Client(env.url, app=App(codec=FernetCodec(OLD_KEY)), schema=env.schema) as sender:
        await sender.emit("paid", subject=("card", 1))
    await env.advance("1d")

    tables = str(await dump(db))
    assert "ValidationError" in tables
    assert SECRET not in tables


async def test_a_process_without_the_codec_writes_and_runs_nothing(
    client, url, schema, start_worker
):
    await client.publish("echo", ECHO)
    instance = await client.start("echo", SECRET)
    async with Client(url, schema=schema) as bare:
        assert len(await bare.instances()) == 1
        for call in (bare.start("echo"), bare.emit("go"), bare.instance(instance.id).describe()):
            with pytest.raises(CodecError, match='"fernet"'):
                await call
    with pytest.raises(CodecError, match="App"):
        await start_worker(App())


async def test_bare_rows_and_those_of_an_old_key_stay_readable(client, url, schema, start_worker):
    async with Client(url, schema=schema) as bare:
        await bare.publish("echo", ECHO)
        ids = [(await bare.start("echo", "bare")).id, (await client.start("echo", "old")).id]
    async with Client(url, app=App(codec=FernetCodec(NEW_KEY)), schema=schema) as forgetful:
        with pytest.raises(CodecError, match="old ones"):
            await forgetful.instance(ids[1]).describe()
    rotated = App(codec=FernetCodec(NEW_KEY, OLD_KEY))
    await start_worker(rotated)
    async with Client(url, app=rotated, schema=schema) as new:
        for id, input in zip(ids, ("bare", "old"), strict=True):
            await until_waiting(new.instance(id))
            await new.instance(id).signal("go")
            assert await new.instance(id).result(30) == input


def test_a_codec_that_loses_data_is_refused():
    codec = FernetCodec(OLD_KEY)
    codec.decode = bytes.upper
    with pytest.raises(ConfigurationError, match="does not decode"):
        App(codec=codec)
