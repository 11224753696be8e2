import json

from tests.support.graphs import chain, node


async def test_prune_counts_in_a_dry_run_and_then_deletes(durable, client):
    await client.publish("flow", chain(node("a", "set"), output=1))
    await client.run("flow", inline=True)
    assert (await durable("prune", "--older-than", "failed=0s", "--json")).json["total"] == 0
    dry = await durable("prune", "--older-than", "0s", "--dry-run")
    assert dry.out == "Would delete 1 completed, 0 failed and 0 cancelled instances.\n"
    assert (await durable("prune", "--older-than", "0s")).out.startswith("Deleted 1 completed")
    assert await client.instances() == []


async def test_prune_needs_an_age_and_is_not_for_one_owner(durable):
    assert (await durable("prune")).status == 2
    assert (await durable("prune", "--older-than", "0s", "--owner", "acme")).status == 2


async def test_doctor_fails_on_a_problem_and_not_on_a_warning(durable, client, start_worker):
    await client.owners.pause("acme")
    sick = await durable("doctor", "--owner", "acme")
    assert sick.status == 1
    assert sick.out.startswith("problem no_worker: ")
    assert (
        "\n  To do: Start one with `durable-worker MODULE:APP`.\nwarning paused_owner" in sick.out
    )

    await start_worker()
    report = (await durable("doctor", "--owner", "acme", "--json")).json
    assert (report["ok"], [found["code"] for found in report["findings"]]) == (
        True,
        ["paused_owner"],
    )
    assert (await durable("doctor", "--owner", "globex")).out == "Nothing is wrong.\n"


async def test_doctor_reports_a_missing_schema_as_json(durable):
    outcome = await durable("doctor", "--json")
    assert outcome.status == 1
    assert json.loads(outcome.out)["findings"][0]["code"] == "schema_mismatch"
