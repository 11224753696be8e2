import asyncio
import tracemalloc
from datetime import date, datetime, timedelta

import pytest
from pydantic import BaseModel

from durable.runtime.triggers.scheduling import fire_slots
from durable.runtime.triggers.starts import start_pending
from durable.runtime.triggers.vetting import HOLD
from tests.support.graphs import chain, node, ref, triggered
from tests.support.waiting import until

AT = ref("trigger.at")
NUMBER = ref("subject.number")
GO = node("go", "wait", {"event": "go"})
UNPAID = {"field": "subject.paid", "op": "equals", "value": False}


def every(cron, *nodes, output=AT, **config):
    return triggered({"trigger": "schedule", "cron": cron, **config}, *nodes, output=output)


@pytest.fixture(autouse=True)
async def half_past_midnight(triggers):
    await triggers.set_time("2040-01-02T00:30Z")


async def hours(triggers):
    return [datetime.fromisoformat(at).hour for at in await triggers.results()]


async def test_a_slot_starts_an_instance_with_its_time(client, triggers):
    preset = {"every": "day", "at": "06:30"}
    graph = triggered({"trigger": "schedule", "preset": preset}, timezone="Europe/Vienna")
    await client.publish("flow", graph)
    assert await triggers.next_due() == datetime.fromisoformat("2040-01-02T05:30Z")
    await triggers.run_until("2040-01-03T05:29Z")
    assert await triggers.results() == [
        {
            "slot": "2040-01-02T05:30:00+00:00",
            "timezone": "Europe/Vienna",
            "at": "2040-01-02T06:30:00+01:00",
        }
    ]
    (listed,) = await client.schedules()
    assert (listed.timetable, listed.timezone) == ("every day at 06:30", "Europe/Vienna")
    assert (listed.last_slot.day, listed.last_starts, listed.next_slot.day) == (2, 1, 3)


async def test_three_workers_start_each_slot_once(client, db, start_worker, skip_time, triggers):
    for number in range(20):
        await client.publish(f"flow{number}", every("@hourly"))
    for _ in range(3):
        await start_worker()
    for hour in (1, 2, 3):
        await skip_time(timedelta(hours=1))
        await until(lambda n=20 * hour: db.fetchval("SELECT count(*) >= $1 FROM instances", n))
    await triggers.settle()
    assert sorted(await hours(triggers)) == [1] * 20 + [2] * 20 + [3] * 20


@pytest.mark.parametrize(
    ("catch_up", "late", "started"),
    [("latest", 30, [3]), ("all", 30, [1, 2, 3]), ("none", 30, []), ("none", 0.5, [3])],
)
async def test_missed_slots_follow_catch_up(catch_up, late, started, client, triggers):
    await client.publish("flow", every("@hourly", catch_up=catch_up))
    await triggers.settle(hours=2.5, minutes=late)
    await triggers.run_until("2040-01-02T04:00Z")
    assert await hours(triggers) == [*started, 4]


async def test_thousands_of_missed_slots_drain_in_batches(client, db, triggers):
    await client.publish("flow", every("* * * * *", catch_up="all"))
    await triggers.set_time("2040-01-03T09:50Z")
    await fire_slots(await triggers.engine())
    assert 0 < await db.fetchval("SELECT count(*) FROM pending_starts") <= 100
    await triggers.settle()
    slots = await db.fetchrow("SELECT count(*), count(DISTINCT trigger) FROM instances")
    assert tuple(slots) == (2_000, 2_000)
    await until(lambda: db.fetchval("SELECT NOT EXISTS (TABLE queue)"))


@pytest.mark.parametrize(
    ("cron", "first", "last", "expected"),
    [
        ("30 2 * * *", "03-24T00", "03-26T12", ["24T02:30", "25T03:00", "26T02:30"]),
        ("30 2 * * *", "10-27T00", "10-29T12", ["27T02:30", "28T02:30", "29T02:30"]),
        ("*/30 * * * *", "10-28T00", "10-28T02", ["28T02:30", "28T02:00", "28T02:30", "28T03:00"]),
    ],
)
async def test_clock_change_days(cron, first, last, expected, client, triggers):
    await triggers.set_time(f"2040-{first}:01Z")
    await client.publish("flow", every(cron, timezone="Europe/Vienna"))
    await triggers.run_until(f"2040-{last}:00Z")
    assert [at[8:16] for at in await triggers.results()] == expected


async def test_republishing_neither_repeats_nor_loses_a_slot(client, triggers):
    await client.publish("flow", every("@hourly"))
    await triggers.run_until("2040-01-02T01:00Z")
    await client.publish("flow", every("0 * * * *"))
    await triggers.settle()
    await triggers.set_time("2040-01-02T02:10Z")
    await client.publish("flow", every("0 5 * * *"))
    await triggers.run_until("2040-01-02T09:00Z")
    await triggers.set_time("2040-01-02T09:10Z")
    await client.publish("flow", every("@hourly", catch_up="all"))
    await triggers.settle()
    assert await hours(triggers) == [1, 2, 5]


async def test_slots_that_fall_while_it_is_retired_are_not_caught_up(client, triggers):
    await client.publish("flow", every("@hourly", catch_up="all"))
    await client.definitions.retire("flow")
    await triggers.settle(hours=2)
    assert await client.schedules() == []
    await client.definitions.activate("flow")
    await triggers.settle(hours=1)
    assert await hours(triggers) == [3]


async def test_a_condition_reads_the_slots_time(client, triggers):
    early = {"field": "now", "op": "before", "value": "2040-01-02T02:30:00Z"}
    await client.publish("flow", every("@hourly", catch_up="all", condition=early))
    await triggers.settle(hours=4)
    assert await hours(triggers) == [1, 2]


@pytest.mark.parametrize(
    ("overlap", "live", "in_all"),
    [("allow", 3, [1, 2, 3, 4]), ("skip", 1, [1, 4]), ("queue", 1, [1, 2, 3, 4])],
)
async def test_slots_that_meet_a_live_instance_follow_overlap(
    overlap, live, in_all, client, triggers
):
    await client.publish("flow", every("@hourly", GO, overlap=overlap))
    finished = []
    for until_hour, most in [(3, live), (4, 1)]:
        await triggers.run_until(f"2040-01-02T0{until_hour}:00Z")
        assert await triggers.count() == len(finished) + most
        while waiting := (await triggers.started())[len(finished) :]:
            assert len(waiting) <= most
            finished.append(await triggers.finish(waiting[0]))
            await triggers.settle()
    assert await hours(triggers) == in_all


async def test_a_paused_owners_slots_wait_and_then_follow_catch_up(client, triggers):
    acme = client.for_owner("acme")
    await acme.publish("flow", every("@hourly"))
    await client.owners.pause("acme")
    await triggers.settle(hours=3)
    assert (await triggers.count(), (await acme.schedules())[0].paused) == (0, True)
    await client.owners.resume("acme")
    await triggers.settle()
    assert await hours(triggers) == [3]
    assert [i.owner for i in await triggers.started()] == ["acme"]


async def test_an_owner_lists_only_its_own_schedules(client):
    await client.publish("later", every("@daily"))
    await client.for_owner("acme").publish("sooner", every("@hourly"))
    assert [(s.definition, s.owner) for s in await client.schedules()] == [
        ("sooner", "acme"),
        ("later", None),
    ]
    assert [s.definition for s in await client.for_owner("acme").schedules()] == ["sooner"]
    assert await client.for_owner("globex").schedules() == []


async def test_for_each_starts_the_subjects_that_match_at_the_slots_time(
    client, invoices, triggers
):
    due = {"field": "subject.due_on", "op": "equals", "value": {"relative": "P30D"}}
    graph = every("@daily", for_each={"where": due}, catch_up="all", output=[NUMBER, AT])
    await client.publish("flow", graph, subject_type="invoice")
    for number, day in [("A", 2), ("B", 3), ("C", 9)]:
        await invoices.add(number=number, due_on=date(2040, 2, day))
    await invoices.add(number="undated")
    await triggers.settle(days=3)
    assert [(number, at[:10]) for number, at in await triggers.results()] == [
        ("A", "2040-01-03"),
        ("B", "2040-01-04"),
    ]


async def test_for_each_gives_each_subject_to_its_owners_definition(client, invoices, triggers):
    for owner, output in [(client, "the application's"), (client.for_owner("acme"), "acme's")]:
        graph = every("@hourly", for_each={}, output=[output, NUMBER])
        await owner.publish("flow", graph, subject_type="invoice")
    await client.for_owner("initech").publish("flow", chain(GO))
    for tenant in ("acme", "globex", "initech", None):
        await invoices.add(tenant=tenant, number=str(tenant))
    await triggers.settle(hours=1)
    owners = [instance.owner for instance in await triggers.started()]
    assert dict(zip(owners, await triggers.results(), strict=True)) == {
        "acme": ["acme's", "acme"],
        "globex": ["the application's", "globex"],
        None: ["the application's", "None"],
    }
    assert len(owners) == 3


@pytest.mark.parametrize(("limit", "cut_short"), [(2, True), (3, False)])
async def test_a_limit_that_cuts_the_list_short_is_reported(
    limit, cut_short, client, invoices, triggers, caplog
):
    graph = every("@hourly", for_each={"where": UNPAID, "limit": limit}, output=NUMBER)
    await client.publish("flow", graph, subject_type="invoice")
    for number in "aBCdEf":
        await invoices.add(number=number, paid=number.islower())
    await triggers.settle(hours=1)
    assert await triggers.results() == list("BCE"[:limit])
    (listed,) = await client.schedules()
    assert (listed.last_starts, listed.cut_short) == (limit, cut_short)
    assert ("stopped at its limit" in caplog.text) == cut_short


@pytest.mark.parametrize(("overlap", "later"), [("skip", []), ("queue", [["B", 2]])])
async def test_overlap_goes_by_subject(overlap, later, client, invoices, triggers):
    graph = every("@hourly", GO, for_each={}, overlap=overlap, output=[NUMBER, AT])
    await client.publish("flow", graph, subject_type="invoice")
    for number in "AB":
        await invoices.add(number=number)

    async def finish_live(number=None):
        live = [i for i in await triggers.started() if i.status != "completed"]
        results = [await triggers.finish(i) for i in live if number in (None, i.subject.id)]
        await triggers.settle()
        return sorted([number, datetime.fromisoformat(at).hour] for number, at in results)

    await triggers.settle(hours=1)
    assert await finish_live("1") == [["A", 1]]
    await triggers.settle(hours=1)
    assert await finish_live() == [["A", 2], ["B", 1]]
    assert await finish_live() == later


@pytest.mark.parametrize("limit", [None, 1])
async def test_for_each_loses_no_subject_to_an_outage(limit, client, invoices, triggers):
    graph = every("@daily", for_each={"where": UNPAID, "limit": limit}, output=NUMBER)
    await client.publish("flow", graph, subject_type="invoice")
    await invoices.add(number="paid", paid=True)
    await invoices.add(number="unpaid")
    invoices.broken = True
    await triggers.run_until("2040-01-03T00:00:10Z")
    assert "The invoices are away" in (await client.schedules())[0].problem
    invoices.broken = False
    await triggers.settle(minutes=1)
    assert await triggers.results() == ["unpaid"]


class Numbers:
    """The subject type "number", from 1 to `count`, whose functions fail or stop when told to."""

    class Number(BaseModel):
        id: int
        tenant: str | None

    def __init__(self, app, count, tenant=None):
        self.count, self.tenant = count, tenant
        self.unloadable = self.unscannable = self.stop_at = None
        self.stopped, self.go_on = asyncio.Event(), asyncio.Event()
        app.subject("number", self.Number, load=self._load, scan=self._scan, owner_field="tenant")

    async def _load(self, id: int):
        if id == self.unloadable:
            raise ConnectionError("This one is away.")
        if id == self.stop_at:
            self.stop_at = None
            self.stopped.set()
            await self.go_on.wait()
        return self.Number(id=id, tenant=self.tenant)

    async def _scan(self, after: int | None, limit):
        if after and after == self.unscannable:
            raise ConnectionError("The list is away.")
        return range(1, self.count + 1)[after:][:limit]


async def test_a_subject_that_cannot_be_loaded_holds_up_no_other(app, client, triggers):
    numbers = Numbers(app, 3)
    numbers.unloadable = 2
    graph = every("@daily", for_each={}, output=ref("subject.id"))
    await client.publish("flow", graph, subject_type="number")
    await triggers.settle(days=1)
    assert await triggers.results() == [1, 3]
    numbers.unloadable = None
    await triggers.settle(minutes=1)
    assert await triggers.results() == [1, 3, 2]


async def test_a_scan_that_gives_rows_in_place_of_ids_is_reported(app, client, triggers):
    def scan(db, after):
        return [] if after else db.fetch("SELECT 1")

    app.subject("number", Numbers.Number, load=lambda: None, scan=scan)
    daily = {"trigger": "schedule", "cron": "@daily", "for_each": {}}
    await client.publish("flow", triggered(daily), subject_type="number")
    await triggers.run_until("2040-01-03T00:00Z")

    assert "gave a Record in place of an id" in (await client.schedules())[0].problem


async def test_an_owners_for_each_passes_over_what_a_careless_scan_gives(app, client, triggers):
    Numbers(app, 3, tenant="globex")
    acme = client.for_owner("acme")
    await acme.publish("flow", every("@daily", for_each={}), subject_type="number")
    await triggers.settle(days=1)
    assert (await triggers.count(), (await acme.schedules())[0].last_starts) == (0, 0)


async def test_ten_thousand_subjects_start_once_each_through_faults(app, client, db, triggers):
    numbers = Numbers(app, 10_000, tenant="acme")
    await client.owners.pause("acme")  # Running them is not the point.
    await client.publish("flow", every("@daily", for_each={}), subject_type="number")
    await triggers.set_time("2040-01-03T00:00Z")
    engine = await triggers.engine()

    async def stall_at(number):
        async def work():
            while numbers.stop_at:
                await fire_slots(engine)
                await start_pending(engine)

        numbers.stop_at = number
        numbers.stopped.clear()
        task = asyncio.create_task(work())
        await numbers.stopped.wait()
        await triggers.set_time(await triggers.now() + HOLD)
        return task

    (await stall_at(1_250)).cancel()
    frozen = await stall_at(3_250)
    numbers.unscannable = 9_000
    await triggers.settle()
    numbers.go_on.set()
    await frozen
    assert await triggers.count() == 9_000
    numbers.unscannable = None
    await client.publish("flow", every("@daily", for_each={}, output=2), subject_type="number")

    tracemalloc.start()
    await fire_slots(engine)
    await start_pending(engine)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (await triggers.count(), peak < 4 * 2**20) == (9_500, True)
    await triggers.settle()
    counts = await db.fetchrow("SELECT count(*), count(DISTINCT subject) FROM instances")
    assert (*counts, (await client.schedules())[0].last_starts) == (10_000, 10_000, 10_000)
    await db.execute("DELETE FROM queue; DELETE FROM instances")
