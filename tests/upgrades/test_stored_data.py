import gzip
from datetime import UTC, datetime, timedelta

import asyncpg
import pytest

from durable import Client, replay
from durable.store import clock
from durable_worker import Worker
from tests.support.waiting import until
from tests.upgrades import parked


@pytest.mark.parametrize("release", [1])
async def test_what_a_release_stored_opens_replays_and_finishes(url, schema, monkeypatch, release):
    dump = gzip.decompress((parked.STORED / f"{release}.sql.gz").read_bytes()).decode()
    stored_at = datetime.fromisoformat(dump.split("\n", 1)[0].removeprefix("-- "))
    conn = await asyncpg.connect(url)
    await conn.execute(dump.replace(parked.SCHEMA, schema))
    await conn.close()

    async with Client(url, app=parked.app, schema=schema) as client:
        await client.migrate()
        store = client._session.db
        await clock.install(store)
        await clock.skip(store, stored_at - datetime.now(UTC))
        found = await client.instances()
        roots = [each for each in found if each.parent_id is None]
        assert {each.definition for each in roots} == set(parked.FLOWS)
        for key, (document, arguments, _) in parked.FLOWS.items():
            subject_type = "invoice" if "subject" in arguments else None
            version = await client.publish(key, document, subject_type=subject_type)
            stored = await client.definitions.get(key)
            assert (version.created, version.checksum) == (False, stored.checksum), key
        for each in found:
            instance = client.instance(each.id)
            replayed = replay(await instance.graph(), await instance.history())
            assert replayed.node == (await instance.describe()).node

        for each in roots:
            instance = client.instance(each.id)
            await (instance.retry() if each.status == "failed" else instance.resume())
            if each.definition != "correlation":
                await instance.signal("go", 7)
        await client.emit("go", 7, correlation=42)
        monkeypatch.setattr(parked, "paid", {"i1"})
        await clock.skip(store, timedelta(days=2))
        async with Worker(parked.app, url, schema=schema):
            (request,) = await client.approvals.pending(user="u1")
            await client.approvals.decide(request.id, user="u1", approve=True)
            for key in ("scheduled", "debounced"):
                await until(lambda: client.instances(definition=key, status="completed"))  # noqa: B023
            for each in roots:
                instance, expected = client.instance(each.id), parked.FLOWS[each.definition][2]
                if expected == "failed":
                    await until(lambda: client.instances(status="failed"))
                    assert (await instance.steps())[-1].phase == "compensate"
                else:
                    assert await instance.result(30) == expected, each.definition
