from datetime import timedelta

from tests.support.graphs import triggered

HOURLY = {"trigger": "schedule", "cron": "@hourly"}
ARMED = """
SELECT (SELECT count(*) FROM event_triggers), (SELECT count(next_slot) FROM schedules),
       (SELECT count(*) FROM hooks WHERE armed)
"""


async def test_only_the_current_trigger_of_an_active_definition_is_armed(client, db):
    for trigger, armed in [
        ({"trigger": "event", "event": "sent"}, (1, 0, 0)),
        (HOURLY, (0, 1, 0)),
        ({"trigger": "webhook"}, (0, 0, 1)),
        ({"trigger": "manual"}, (0, 0, 0)),
    ]:
        await client.publish("flow", triggered(trigger))
        assert tuple(await db.fetchrow(ARMED)) == armed
        await client.definitions.retire("flow")
        assert tuple(await db.fetchrow(ARMED)) == (0, 0, 0)
        await client.definitions.activate("flow")
        assert tuple(await db.fetchrow(ARMED)) == armed


async def test_republishing_keeps_a_slot_that_is_due(client, db, skip_time):
    await client.publish("flow", triggered(HOURLY))
    slot = await db.fetchval("SELECT next_slot FROM schedules")
    await skip_time(timedelta(hours=1))
    await client.publish("flow", triggered(HOURLY, output=2))
    assert await db.fetchval("SELECT next_slot FROM schedules") == slot


async def test_trigger_rows_go_with_their_definition(client, db):
    for trigger in ({"trigger": "event", "event": "sent"}, HOURLY, {"trigger": "webhook"}):
        await client.publish(trigger["trigger"], triggered(trigger))
    assert tuple(await db.fetchrow(ARMED)) == (1, 1, 1)
    await db.execute("DELETE FROM definitions")
    assert tuple(await db.fetchrow(ARMED)) == (0, 0, 0)
