"""Users' text, in every place that can hold it, through every command that can print it."""

import json
from datetime import timedelta

from durable import Fail
from durable.cli.command import COMMANDS
from tests.support.approvals import request_of, users
from tests.support.graphs import START, chain, graph, node, ref, triggered
from tests.support.waiting import failure_of, until, until_waiting

MARKUP = "[/bold][red]:smile:"
TEXT = f"{MARKUP}\x1b[2J\x9b\r\u202e\nerror: forged"
PRINT_NO_STORED_TEXT = {"catalogue", "demo", "dev", "ui", "db", "migrate", "prune"}


async def test_users_text_is_neither_markup_nor_control_characters(
    durable, client, app, db, start_worker, skip_time, write, tmp_path
):
    @app.step("test.fail")
    async def fail(ctx):
        raise Fail(TEXT, TEXT)

    @app.on("instance.failed")
    async def listener(event):
        raise ValueError(TEXT)

    nodes = [
        START,
        node(MARKUP, "wait", {"event": TEXT, "correlation": TEXT}),
        node("sign", "approval", {"title": TEXT, "approvers": users(TEXT)}),
        node("each", "map", {"items": [TEXT], "graph": chain(node("a", "set"), output=TEXT)}),
        node("fail", "test.fail"),
        node("done", "end"),
    ]
    edges = [f"start {MARKUP}", f"{MARKUP} received sign", "sign approved each"]
    flow = graph(nodes, [*edges, "sign rejected done", "each fail", "fail done"])
    owner = client.for_owner(TEXT)
    await owner.publish(TEXT, flow)
    await owner.publish(f"{TEXT}2", triggered({"trigger": "schedule", "cron": "@yearly"}))
    odd = {"field": "trigger.payload", "op": "gt", "value": 1}
    await owner.publish("odd", triggered({"trigger": "event", "event": TEXT, "condition": odd}))
    await start_worker()
    failed, asking, _ = [await owner.start(TEXT, TEXT, by=TEXT, idempotency_key=k) for k in "abc"]
    await failed.pause(by=TEXT)
    await failed.resume(by=TEXT)
    await owner.emit(TEXT, TEXT, correlation=TEXT, by=TEXT)
    request = await request_of(client, failed)
    await client.approvals.decide(request.id, user=TEXT, approve=True, comment=TEXT)
    await failure_of(failed)
    await until_waiting(asking, "sign")
    await until(lambda: db.fetchval("SELECT last_error FROM outbox"))
    await until(owner.refusals)
    await skip_time(timedelta(minutes=2))
    await client.owners.pause(f"{TEXT}2")

    echo = write("echo.json", chain(node(MARKUP, "set", {"a": TEXT}), output=ref("vars.a")))
    broken = write("broken.json", chain(node("a", TEXT)))
    template = write("template.json", await owner.definitions.export(TEXT))
    (tmp_path / "folder").mkdir()
    write("folder/broken.json", chain(node("a", TEXT)))
    request_id = (await request_of(client, asking)).id
    unconfined = [
        ["doctor"],
        ["unsubscribe", f"webhook {TEXT}", "--yes"],
        ["owner", "paused"],
        ["owner", "export", TEXT],
        ["owner", "resume", f"{TEXT}2"],
        ["dry-run", echo, "--input", json.dumps(TEXT)],
        ["validate", broken],
        ["validate", TEXT],
        [TEXT],
    ]
    confined = [
        ["list"],
        ["show", failed.id],
        ["show", failed.id, "--json"],
        ["history", failed.id],
        ["replay", failed.id, "--against", echo],
        ["start", TEXT, "--input", json.dumps(TEXT), "--idempotency-key", "a", "--wait"],
        ["run", echo],
        ["publish", echo, "--key", f"{TEXT}3"],
        ["sync", "folder"],
        ["draw", TEXT],
        ["draw", TEXT, "--format", "mermaid"],
        ["definitions"],
        ["versions", f"{TEXT}4"],
        ["diff", TEXT, echo],
        ["export", TEXT],
        ["import", template, "--key", f"{TEXT}5"],
        ["emit", TEXT],
        ["signal", asking.id, TEXT],
        ["touch", f"invoice:{TEXT}"],
        ["schedules"],
        ["refusals"],
        ["hook", TEXT],
        ["approvals", "--user", TEXT],
        ["approve", request_id, "--user", f"{TEXT}2"],
        ["reject", request_id, "--user", f"{TEXT}2"],
        ["fork", failed.id, TEXT],
        ["upgrade", asking.id, "--version", 9],
        *([command, TEXT] for command in ("cancel", "terminate", "pause", "resume", "retry")),
        ["retire", TEXT],
        ["activate", TEXT],
    ]
    tried = [*unconfined, *([*arguments, "--owner", TEXT] for arguments in confined)]
    assert set(COMMANDS) - {arguments[0] for arguments in tried} == PRINT_NO_STORED_TEXT
    for arguments in tried:
        outcome = await durable(*arguments)
        printed = outcome.out + outcome.err
        assert "smile" in printed if arguments[0] == "draw" else MARKUP in printed, arguments
        assert printed.replace("\n", "").isprintable(), arguments
        assert "\nerror: forged" not in printed, arguments
