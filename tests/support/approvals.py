"""Short ways to write approvals, and to wait on them."""

from tests.support.graphs import START, graph, node, ref
from tests.support.waiting import until

OUTCOMES = ("approved", "rejected", "expired", "cancelled")


def users(*ids, **keys):
    return [{"kind": "user", "id": id, **keys} for id in ids]


def asks(*approvers, escalations=(), settings=None, outcomes=OUTCOMES, **config):
    """One approval. The result is its output, and the `outcome` that it took."""
    if approvers:
        config["approvers"] = [users(a)[0] if isinstance(a, str) else a for a in approvers]
    output = {key: ref(f"steps.sign.output.{key}") for key in ("request_id", "decisions")}
    return graph(
        [
            START,
            node("sign", "approval", config, escalations=list(escalations)),
            *(node(each, "end", {"output": output | {"outcome": each}}) for each in outcomes),
        ],
        ["start sign", *(f"sign {each} {each}" for each in outcomes)],
        **settings or {},
    )


async def request_of(client, instance):
    """Return an instance's latest request, once it has made one."""
    return (await until(lambda: client.approvals.for_instance(instance.id)))[-1]


async def outcome_of(instance):
    return (await instance.result(30))["outcome"]


async def actions(client, request):
    return [entry.action for entry in (await client.approvals.get(request.id)).trail]


async def until_blocked(db, count):
    """Wait for this many transactions to queue behind the locks that `db` holds."""
    queued = """
    WITH RECURSIVE behind (pid) AS (
        SELECT pg_backend_pid() UNION
        SELECT l.pid FROM pg_locks l, behind b
        WHERE NOT l.granted AND b.pid = ANY(pg_blocking_pids(l.pid))
    ) SELECT count(*) > $1 FROM behind
    """
    await until(lambda: db.fetchval(queued, count))
