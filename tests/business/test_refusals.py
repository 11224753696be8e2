import pytest
from cryptography.fernet import Fernet

from durable import App, Client
from durable.store.triggers import refusals
from examples.encryption.fernet_codec import FernetCodec
from tests.support.dumps import dump
from tests.support.graphs import triggered
from tests.support.waiting import until

LARGE = {"field": "trigger.payload", "op": "gt", "value": 5}
ON_SENT = triggered({"trigger": "event", "event": "sent", "condition": LARGE})


async def findings(client):
    return [it for it in (await client.doctor()).findings if it.code == "refused_starts"]


async def test_a_refused_event_is_kept_for_its_owner_alone(client, triggers):
    acme, globex = client.for_owner("acme"), client.for_owner("globex")
    await client.publish("flow", ON_SENT)
    await acme.emit("sent", "n/a", correlation="A1")
    await globex.emit("sent", 1)  # A false condition is no refusal.
    await triggers.settle()

    (it,) = await client.refusals()
    assert (it.definition, it.owner, it.event, it.correlation) == ("flow", "acme", "sent", "A1")
    assert "n/a" in it.cause
    assert await acme.refusals("flow") == [it]
    assert await acme.refusals("other") == await globex.refusals() == await findings(globex) == []
    (finding,) = await findings(acme)
    assert '"flow"' in finding.message
    assert it.cause in finding.message
    assert "refusal" in [each["record"] async for each in client.owners.export("acme")]
    await client.owners.erase("acme")
    assert await client.refusals() == []


async def test_a_missing_subject_is_named(client, invoices, triggers):
    await client.publish("flow", ON_SENT, subject_type="invoice")
    await client.emit("sent", 9, subject=("invoice", 404))
    await triggers.settle()
    (it,) = await client.refusals()
    assert (it.owner, it.subject, it.correlation) == (None, "invoice:404", None)


async def test_a_refused_slot_belongs_to_its_subjects_owner(client, invoices, triggers):
    where = {"field": "subject.number", "op": "before", "value": "2040-01-01"}
    each = {"trigger": "schedule", "cron": "@hourly", "for_each": {"where": where}}
    await client.publish("flow", triggered(each), subject_type="invoice")
    _, id = await invoices.add(tenant="acme", number="n/a")
    await triggers.settle(hours=1)
    (it,) = await client.for_owner("acme").refusals()
    (schedule,) = await client.schedules()
    assert (it.event, it.subject, it.at) == (None, f"invoice:{id}", schedule.last_slot)


async def test_a_flood_is_bounded_and_hides_no_other_owners(client, db, triggers):
    await client.publish("flow", ON_SENT)
    await client.for_owner("acme").emit("sent", "n/a")
    flood = [{"event": "sent", "payload": "n/a", "correlation": n} for n in range(1_010)]
    await client.emit_many(flood)
    await triggers.settle()
    assert await db.fetchval("SELECT count(*) FROM refusals") == refusals.KEPT + 1
    assert (await client.refusals(limit=1))[0].correlation == "1009"
    assert len(await client.for_owner("acme").refusals()) == 1


async def test_a_worker_deletes_those_that_are_a_week_old(client, triggers, start_worker):
    await client.publish("flow", ON_SENT)
    for correlation in ("old", "new"):
        await client.emit("sent", "n/a", correlation=correlation)
        await triggers.settle()
        await triggers.settle(days=4)
    await start_worker()

    async def only_the_new():
        return [it.correlation for it in await client.refusals()] == ["new"]

    await until(only_the_new)


class TestWithACodec:
    @pytest.fixture
    def app(self):
        return App(codec=FernetCodec(Fernet.generate_key()))

    async def test_no_payload_is_stored_bare(self, client, db, triggers, url, schema):
        await client.publish("flow", ON_SENT)
        await client.emit("sent", "classified")
        await triggers.settle()
        assert "classified" not in str(await dump(db))
        async with Client(url, schema=schema) as without_codec:
            assert "EvaluationError" in (await without_codec.refusals())[0].cause
