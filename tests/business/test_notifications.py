import pytest

from durable import ConfigurationError, Notification, Retry
from tests.support.approvals import users
from tests.support.graphs import chain, node, ref


def notifies(*recipients):
    config = {"notification": "late", "recipients": list(recipients), "data": ref("input")}
    return chain(node("tell", "notify", config))


async def test_the_notifier_gets_each_member_once_and_the_same_key_on_a_retry(
    app, client, invoices, start_worker
):
    sent = []

    @app.notifier
    async def send(notification):
        sent.append(notification)
        if len(sent) == 1:
            raise Retry("busy", after=0)

    app.directory(roles=lambda: ["u2", 3, "outsider"], is_member=lambda user: user != "outsider")
    flow = notifies(*users("u2"), {"kind": "role", "role": "finance"}, {"kind": "triggered_by"})
    await client.publish("flow", flow, subject_type="invoice")
    await start_worker()
    invoice = await invoices.add(tenant="acme")
    instance = await client.start("flow", {"days": 3}, subject=invoice, by="u1")

    assert await instance.result(30) == {"recipients": 3}
    expected = Notification(
        name="late",
        recipients=["u2", "3", "u1"],
        data={"days": 3},
        owner="acme",
        subject=("invoice", "1"),
        instance_id=instance.id,
        node="tell",
        idempotency_key=f"{instance.id}:tell:1",
    )
    assert sent == [expected, expected]


async def test_no_recipients_means_no_call(app, launch):
    sent = []
    app.notifier(sent.append)
    instance = await launch(notifies({"kind": "triggered_by"}))
    assert (await instance.result(30), sent) == ({"recipients": 0}, [])


async def test_a_notifier_is_a_function(app):
    with pytest.raises(ConfigurationError, match="must be a function"):
        app.notifier("mailto://")
