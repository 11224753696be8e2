from tests.support.graphs import triggered


async def test_schedules_lists_the_next_slot(client, durable):
    assert "No active definition" in (await durable("schedules")).err
    await client.publish("report", triggered({"trigger": "schedule", "cron": "@daily"}))
    assert "0 0 * * * (UTC)" in (await durable("schedules")).out
    (listed,) = (await durable("schedules", "--json")).json
    assert (listed["definition"], listed["next_slot"][10:]) == ("report", "T00:00:00Z")


async def test_hook_prints_and_rotates_the_address_and_the_secret(client, durable):
    assert "has a webhook trigger" in (await durable("hook", "paid")).err
    await client.publish("paid", triggered({"trigger": "webhook"}))
    first = await client.hooks.get("paid")
    assert (await durable("hook", "paid")).out.split() == [
        "Path",
        first.path,
        "Secret",
        first.secret,
    ]
    rotated = (await durable("hook", "paid", "--rotate-id", "--rotate-secret", "--json")).json
    now = await client.hooks.get("paid")
    assert (rotated["path"], rotated["secret"]) == (now.path, now.secret)
    assert {now.id, now.secret}.isdisjoint({first.id, first.secret})


async def test_hook_finds_an_owners_definition(client, durable):
    acme = client.for_owner("acme")
    await acme.publish("paid", triggered({"trigger": "webhook"}))
    printed = await durable("hook", "paid", "--owner", "acme", "--json")
    assert printed.json["id"] == (await acme.hooks.get("paid")).id
