"""A million instances, written by SQL, for `million` to search.

They are spread over 30 days, 20 definitions and 1,000 owners. One definition has 40% of them and
one owner 30%, and those two never meet. 5% have failed, 5% are live, and one has 100,000 children.
"""

from tests.support.graphs import START, chain, graph, node, ref, triggered
from tests.support.histories import lengthen
from tests.support.waiting import until_waiting

KEYS = [f"flow-{number}" for number in range(20)]
LOOP = graph(
    [START, node("again", "loop", {"max": 10**6}), node("work", "b.work"), node("done", "end")],
    ["start again", "again continue work", "work again", "again exhausted done"],
    limits={"max_steps": 10**6},
)

_INSTANCES = """
INSERT INTO instances (
    id, version_id, created_at, ended_at, priority, semantics, parent_id, owner, definition,
    subject, start_key, status, node, failure_code, ending, input, trigger)
SELECT (lpad(to_hex((extract(epoch FROM at) * 1000)::bigint), 12, '0') || left(noise, 20))::uuid,
       ($3::bigint[])[flow + 1], at, CASE WHEN status IS NOT NULL THEN at + '1s' END, 0, 1,
       CASE WHEN n BETWEEN $1 * 0.5 AND $1 * 0.6 THEN $2::uuid END,
       CASE WHEN flow > 0 AND b < 500 THEN 'big' WHEN b % 2 = 0 THEN '' ELSE 'o' || b END,
       'flow-' || flow, CASE WHEN n % 2 = 0 THEN 'order:' || n END,
       CASE WHEN n % 3 = 0 THEN 'key-' || n END, status, node, code,
       CASE WHEN status IS NOT NULL THEN json_build_object(
           'status', status, 'node', node, 'failure',
           CASE WHEN code IS NOT NULL THEN json_build_object('code', code) END) END,
       json_build_object('order_id', n, 'amount', '19.90', 'note', noise), '{}'
FROM generate_series(1, $1::integer) n, LATERAL (
    SELECT abs(hashint4(n)), abs(hashint4(-n)) % 1000, abs(hashtext(n::text)) % 1000, md5(n::text)
    OFFSET 0
) dice (a, b, c, noise), LATERAL (
    SELECT now() - interval '30 days' * (1 - n / $1::float8) - interval '1s',
           CASE WHEN a % 10 < 4 THEN 0 ELSE a / 10 % 19 + 1 END,
           CASE WHEN c < 50 THEN 'failed' WHEN c < 100 THEN NULL
                WHEN n < 1000 AND c < 150 THEN 'cancelled' ELSE 'completed' END,
           CASE WHEN c < 50 THEN 'work' WHEN c >= 100 THEN 'done' END,
           CASE WHEN c >= 50 THEN NULL WHEN n < 500 THEN 'code-rare' ELSE 'code-' || n % 7 END
    OFFSET 0
) thrown (at, flow, status, node, code)
"""
_LIVE = """
INSERT INTO queue (
    instance_id, priority, owner, started, waiting, paused, ready_at, step_type, node)
SELECT id, 0, owner, true, n % 5 > 0, n = 1, CASE WHEN n % 5 = 0 THEN created_at END,
       CASE WHEN n % 5 = 0 THEN 'b.work' ELSE '' END,
       CASE WHEN n % 5 < 2 THEN 'work' ELSE 'hold' END
FROM (SELECT *, row_number() OVER (ORDER BY id) AS n FROM instances i WHERE status IS NULL
      AND NOT EXISTS (SELECT FROM queue WHERE instance_id = i.id)) live;
INSERT INTO waits (instance_id, due_at, kind, any_worker, owner, event, address)
SELECT instance_id, now() + '1 day', CASE node WHEN 'work' THEN 'retry' ELSE 'event' END, false,
       owner, 'go', 'c:' || instance_id FROM queue WHERE waiting AND seq = 1;
INSERT INTO approvals (
    id, instance_id, created_at, continue_on_rejection, owner, node, stages, excluded, title, data)
SELECT instance_id, instance_id, now(), false, owner, 'hold', '[[null, "any", null]]', '{}',
       '"Release the order"', '{"amount": "19.90"}' FROM queue WHERE node = 'hold' AND seq = 1;
INSERT INTO approvers (instance_id, request_id, stage, pending, weight, owner, user_id)
SELECT id, id, 1, true, 1, owner, 'u1' FROM approvals;
"""


async def run_some(client, worker):
    """Publish the definitions, and run the instances whose pages are opened. Return their ids."""
    for key in KEYS:
        for version in (1, 2):
            steps = node("work", "b.work", {"v": version}), node("hold", "wait", {"event": "go"})
            await client.publish(key, chain(*steps))
    for number in range(200):
        nightly = triggered({"trigger": "schedule", "cron": "@yearly"})
        await client.for_owner(f"o{number}").publish("yearly", nightly)
    steps = [node(f"n{number}", "b.work", {"echo": ref("input")}) for number in range(97)]
    await client.publish("hundred", chain(*steps, node("hold", "wait", {"event": "go"})))
    await client.definitions.save_draft("hundred", chain(*steps, node("other", "b.work")))
    await client.publish("heavy", chain(*steps[:10], node("hold", "wait", {"event": "go"})))
    await client.publish("loop", LOOP)
    async with worker:
        started = {
            "small": await client.start("flow-1"),
            "100 nodes": await client.start("hundred", {"order_id": 1}),
            "100,000 children": await client.start("flow-2"),
            "3 MiB payloads": await client.start("heavy", "x" * 3 * 2**20),
        }
        for instance in started.values():
            await until_waiting(instance)
    started["100,000 steps"] = await client.start("loop")
    return {name: instance.id for name, instance in started.items()}


async def fill(client, db, count, opened):
    """Add `count` instances. Each definition's first version is left with none."""
    await lengthen(client, db, opened["100,000 steps"], 50_000)
    current = "SELECT version_id FROM definitions WHERE key = $1"
    versions = [await db.fetchval(current, key) for key in KEYS]
    await db.execute(_INSTANCES, count, opened["100,000 children"], versions)
    await db.execute(_LIVE)
    for table in ("instances", "queue", "waits", "approvals", "approvers"):
        await db.execute(f"VACUUM ANALYZE {table}")
