from tests.support.approvals import asks, outcome_of, request_of


async def test_requests_are_listed_and_decided(durable, client, launch):
    instance = await launch(asks("u1", "u2", rule="unanimous", title="Buy [red]\x1b[2J"))
    request = await request_of(client, instance)
    listed = await durable("approvals", "--user", "u1")
    assert f"{request.id}  Buy [red]\\x1b[2J" in listed.out
    (found,) = (await durable("approvals", "--user", "u1", "--json")).json
    assert found["approvers"] == ["u1", "u2"]

    assert "not its instance's" in (await durable("approve", instance.id, "--user", "u1")).err
    assert "waits for u2" in (await durable("approve", request.id, "--user", "u1")).out
    assert "No request is waiting" in (await durable("approvals", "--user", "u1")).err
    again = await durable("reject", request.id, "--user", "u1")
    assert (again.status, "already decided" in again.err) == (1, True)

    closed = await durable("reject", request.id, "--user", "u2", "--comment", "Dear", "--json")
    assert closed.json["decisions"][1]["comment"] == "Dear"
    assert await outcome_of(instance) == "rejected"
