import json
from html.parser import HTMLParser
from urllib.parse import urlsplit

import pytest

from durable import Client, ConfigurationError
from durable.web import create_app
from durable.web.dashboard.excerpts import editable, excerpt
from durable.web.paths import segment
from tests.support.approvals import asks, request_of
from tests.support.dumps import dump, until_settled
from tests.support.graphs import START, chain, graph, node, ref, triggered
from tests.support.histories import lengthen
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting
from tests.support.web import SECRET, authenticate, caller, furnish

MARKUP = "</textarea></title><evil/evil='1'>\"evil=\"&amp;"
WAITS = chain(node("w", "wait", {"event": "go"}))


class Html(HTMLParser):
    """A page's elements, its words, and the addresses in it that are the dashboard's own."""

    def __init__(self, response):
        super().__init__()
        self.elements, self._words = [], []
        self.feed(response.text)
        self.text = " ".join("".join(self._words).split())
        found = (it.get("href") or it.get("src") or "" for _, it in self.elements)
        self.links = [link for link in found if link.startswith("/")]

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._words.append(data)


async def read(http, address, status=200, **options):
    response = await http.get(http.base_url.join(address), **options)
    assert response.status_code == status, address
    return Html(response)


async def crawl(http, **options):
    """Follow every link from the overview, but for the chart's and those to other periods."""
    pages, ahead = {}, [http.base_url.raw_path.decode()]
    for address in ahead:
        response = await http.get(http.base_url.join(address), **options)
        assert response.status_code == 200, address
        if "html" in response.headers["content-type"]:
            pages[address] = page = Html(response)
            in_search = urlsplit(address).path.endswith("/instances")
            for link in (link.partition("#")[0] for link in page.links):
                refines = in_search and "status=" in link
                if link not in ahead and not (refines or "since=" in link or "window=" in link):
                    ahead.append(link)
    return pages


async def test_markup_is_text_on_every_page_and_no_link_changes_anything(
    client, db, bank, start_worker, http
):
    own, bank[0] = client.for_owner(MARKUP), MARKUP
    pay = node(MARKUP, "bank.charge", {MARKUP: ref("input")})
    await own.publish(MARKUP, chain(node("old", "set")), by=MARKUP)
    await own.publish(MARKUP, chain(pay, output=MARKUP))
    await own.definitions.save_draft(MARKUP, chain(node(MARKUP, MARKUP)), name=MARKUP)
    await own.publish("..", asks(MARKUP, title=MARKUP, data={MARKUP: MARKUP}))
    await own.publish("w", chain(node("w", "wait", {"event": MARKUP, "correlation": MARKUP})))
    await own.publish(f"{MARKUP}2", triggered({"trigger": "schedule", "cron": "@yearly"}))
    await start_worker()
    await failure_of(failed := await own.start(MARKUP, MARKUP, by=MARKUP))
    await request_of(client, await own.start(".."))
    await until_waiting(await own.start("w"))
    await until_settled(db)

    before = await dump(db)
    pages = await crawl(http, headers=caller(MARKUP))
    assert await dump(db) == before
    assert len(pages) > 30
    for address, page in pages.items():
        names = {name for tag, attributes in page.elements for name in (tag, *attributes)}
        assert [name for name in names if "evil" in name] == [], address
    assert (
        f"Failed at {MARKUP} with bank_closed {MARKUP}"
        in pages[f"/our%20ops/instances/{failed.id}"].text
    )
    for address in (f"instances?q={segment(MARKUP)}", f"instances/{segment(MARKUP)}"):
        assert "<evil" not in (await http.get(address)).text


async def test_a_reader_sees_no_control_and_an_owner_nothing_of_anothers(
    client, start_worker, http
):
    await start_worker()
    acme = await furnish(client.for_owner("acme"))
    pages = await crawl(http, headers=caller(owner="acme", reader=True))
    assert SECRET in pages[f"/our%20ops/instances/{acme.instance}"].text
    for address, page in pages.items():
        controls = [it for _, it in page.elements if {"data-opens", "formaction"} & it.keys()]
        assert controls == [], address
        assert not [it for tag, it in page.elements if tag == "button" and "name" in it], address

    globex = caller(owner="globex")
    assert not any(SECRET in page.text for page in (await crawl(http, headers=globex)).values())
    instance, definition = f"instances/{acme.instance}", f"definitions/{acme.key}"
    request = f"approvals/{acme.approval}"
    for address in (instance, f"{instance}/values/input", definition, f"{request}/data"):
        await read(http, address, 404, headers=globex)
    for address in (f"{instance}/pause", f"{definition}/draft", f"{request}/approve"):
        assert (await http.post(address, headers=globex)).status_code == 404
    for address in ("instances", definition):
        await read(http, f"{address}?owner=acme", 403, headers=globex)


async def test_the_buttons_are_recorded_as_the_callers(client, launch, http):
    await until_waiting(instance := await launch(WAITS))

    async def press(verb, instance=instance, **form):
        return await http.post(f"instances/{instance.id}/{verb}", data=form)

    assert "It is paused" in Html(await press("pause")).text
    await press("resume")
    fork = client.instance((await press("fork", node="w")).url.path.rpartition("/")[2])
    await press("cancel", reason="A duplicate.")
    await until_cancelled(instance)
    text = (await read(http, f"instances/{instance.id}")).text
    for act in ("Paused by u1", "Resumed by u1", "Cancelled by u1 A duplicate."):
        assert act in text
    late = await press("cancel")
    assert (late.status_code, "had already ended" in Html(late).text) == (409, True)

    await press("signal", fork, event="go", payload="7")
    assert await fork.result(30) == {"payload": 7}
    text = (await read(http, f"instances/{fork.id}")).text
    assert "Received go from u1" in text
    assert f"Forked from …{instance.id[-8:]} at w by u1" in text


async def test_a_nodes_count_leads_to_its_instances_and_all_are_retried(client, bank, launch, http):
    each = {"items": [1, 2], "on_error": "collect", "graph": chain(node("pay", "bank.charge"))}
    await (await launch(chain(node("each", "map", each)))).result(30)
    await client.publish("direct", each["graph"])
    failed = await client.start_many("direct", [1, 2, 3])
    for instance in failed:
        await failure_of(instance)

    for key, count in (("flow", 2), ("direct", 3)):
        elements = (await read(http, f"definitions/{key}")).elements
        (link,) = (it["href"] for _, it in elements if it.get("aria-label") == f"{count} failed")
        rows = [it for _, it in (await read(http, link)).elements if it.get("class") == "linked"]
        assert len(rows) == count

    bank.clear()
    text = Html(await http.post("instances", data={"failure_code": "bank_closed"})).text
    assert "3 instances will run again 2 could not be retried" in text
    assert [await instance.result(30) for instance in failed] == [{}] * 3


async def test_a_refused_draft_keeps_its_text_and_overwrites_nothing(client, http):
    await http.post("definitions", data={"key": "new"})
    draft = (await client.definitions.get("new")).draft
    for text, checksum, status, told in [
        ('{"nodes": [],}', draft.checksum, 422, "line 1, column 13"),
        ('{"nodes": 1}', draft.checksum, 422, "Nothing was saved"),
        (json.dumps(WAITS), "stale", 409, "Someone else"),
        (json.dumps(WAITS), "", 409, "Someone else"),
    ]:
        form = {"graph": text, "checksum": checksum, "then": "publish"}
        response = await http.post("definitions/new/draft", data=form)
        page = Html(response)
        assert (response.status_code, text in page.text, told in page.text) == (status, True, True)
    assert (await client.definitions.get("new")).draft == draft
    await http.post("definitions/new/discard", data={"checksum": draft.checksum})
    assert await client.definitions.list() == []


async def test_a_parent_shows_the_child_that_it_is_waiting_for(client, launch, http):
    slow = {"when": {"field": "input.index", "op": "equals", "value": 0}}
    nodes = [START, node("slow", "condition", slow), *WAITS["nodes"][1:]]
    inner = graph(nodes, ["start slow", "slow true w", "slow false quick", "w received done"])
    inner["nodes"].append(node("quick", "end"))
    parent = await launch(chain(node("each", "map", {"items": [0] * 12, "graph": inner})))
    (stuck,) = await until(lambda: client.instances(parent=parent.id, status="waiting"))
    await until_waiting(parent)
    page = await read(http, f"instances/{parent.id}")
    assert "It waits for its children" in page.text
    page = await read(http, next(link for link in page.links if stuck.id in link))
    assert [it["data-node"] for _, it in page.elements if "marked" in it.get("class", "")] == [
        "each.start",
        "each.slow",
        "each.w",
    ]


async def test_a_diff_marks_nodes_and_edges(client, http):
    await client.publish("flow", chain(node("old", "set"), output=1))
    await client.publish("flow", chain(node("new", "set"), output=2))
    groups = [
        it for tag, it in (await read(http, "definitions/flow/changes")).elements if tag == "g"
    ]
    states = {it["data-node"]: it["class"].split()[-1] for it in groups if "data-node" in it}
    assert [states[id] for id in ("old", "new", "done")] == ["is-removed", "is-added", "is-changed"]
    edges = {it["data-to"]: it["class"] for it in groups if it.get("data-from") == "start"}
    assert edges == {"old": "edge removed", "new": "edge added"}


async def test_a_dry_run_takes_the_assumed_way_and_starts_nothing(client, http):
    await client.publish("flow", asks("u2"))
    form = {"assumptions": '{"sign": "rejected"}'}
    page = Html(await http.post("definitions/flow/dry-run", data=form))
    assert "It would complete at rejected" in page.text
    taken = [it["data-to"] for _, it in page.elements if "taken" in it.get("class", "")]
    assert (taken, await client.instances()) == (["sign", "rejected"], [])


async def test_a_huge_payload_is_cut_and_linked(bank, launch, http):
    bank.clear()
    huge = ["x" * 100] * 10_000
    instance = await launch(chain(node("a", "bank.charge", {"all": ref("input")})), huge)
    await instance.result(30)
    response = await http.get(f"instances/{instance.id}")
    assert len(response.content) < 60_000
    link = next(link for link in Html(response).links if "/attempts/a?" in link)
    (attempt,) = (await http.get(http.base_url.join(link))).json()
    assert attempt["input"] == attempt["output"] == {"all": huge}


async def test_a_long_history_shows_its_end_and_all_of_it_on_request(
    client, db, bank, start_worker, http
):
    steps = [node("again", "loop", {"max": 5_000}), node("pay", "bank.charge", {"to": "acme"})]
    edges = ["start again", "again continue pay", "pay again", "again exhausted done"]
    await client.publish("flow", graph([START, *steps, node("done", "end")], edges))
    instance = await client.start("flow")
    await lengthen(client, db, instance.id, 1_200)
    await start_worker()
    await failure_of(instance)

    latest, whole = await instance.timeline(), await instance.timeline(whole=True)
    assert (latest.whole, len(latest.runs) <= 200, len(whole.runs)) == (False, True, 2_403)
    assert latest.runs[-1].error == whole.runs[-1].error
    assert latest.taken == whole.taken
    page = await read(http, f"instances/{instance.id}")
    assert ("This history is long" in page.text, '"to": "acme"' in page.text) == (True, False)
    page = await read(http, next(link for link in page.links if "whole" in link))
    assert ("visit 1,201" in page.text, '"to": "acme"' in page.text) == (True, True)
    page = await read(http, next(link for link in page.links if "skip" in link))
    assert ("visit 1,201" in page.text, "visit 1,176" in page.text) == (False, True)


async def test_an_instance_links_to_its_trace_and_a_missing_worker_is_named(client, http):
    await client.publish("flow", WAITS)
    trace = "0af7651916cd43dd8448eb211c80319c"
    headers = {"traceparent": f"00-{trace}-b7ad6b7169203331-01"}
    started = await http.post("api/v1/instances", json={"definition": "flow"}, headers=headers)
    page = await read(http, f"instances/{started.json()['id']}")
    assert f"https://t.example/{trace}" in [it.get("href") for _, it in page.elements]
    assert "No worker is running" in page.text
    assert "No worker with the steps role" in (await read(http, "health")).text


@pytest.mark.parametrize("template", ["javascript:{trace_id}", "https://t.example/"])
def test_a_trace_url_that_leads_nowhere_is_refused(template):
    with pytest.raises(ConfigurationError, match="trace URL"):
        create_app(Client("postgresql:///unused"), authenticate=authenticate, trace_url=template)


async def test_a_mistake_in_an_address_is_explained_on_a_page(client, http):
    await client.publish("flow", WAITS)
    for address, status, told in [
        ("?window=1s", 422, "a minute to 60 days"),
        ("instances?since=soon", 422, "A time is written"),
        ("instances?until=0001-01-01", 200, "No instance matches"),
        ("instances?q=%00", 422, "NUL"),
        ("instances?version=1", 422, "belongs to one definition"),
        ("instances?parent=x", 404, "No instance has the id"),
        ("definitions/flow?version=9", 404, "no such version"),
        ("definitions/flow/changes?new=0", 404, "no such version"),
        ("nowhere", 404, "Not Found"),
        ("definitions/flw", 404, 'Did you mean "flow"?'),
    ]:
        assert told in (await read(http, address, status)).text, address


@pytest.mark.parametrize("value", [{"a": [1, {}, "é\0"], "b": {"c": ["x" * 90, None]}}, [], 1.5])
def test_json_for_reading_and_for_editing_is_the_same_value(value):
    assert json.loads(editable(value)) == value
    assert str(excerpt(value)) == json.dumps(value, indent=2, ensure_ascii=False)
