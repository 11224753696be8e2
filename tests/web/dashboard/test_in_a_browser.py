"""The dashboard in Chromium. With DURABLE_REQUIRE_BROWSER set, having none is a failure."""

import json
import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.approvals import asks, outcome_of, request_of
from tests.support.graphs import chain, node, ref
from tests.support.waiting import failure_of, until_waiting
from tests.support.web import caller

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        stop = pytest.fail if os.environ.get("DURABLE_REQUIRE_BROWSER") else pytest.skip
        stop("There is no chromium on PATH.")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        await browser.close()


@pytest.fixture
async def page(browser, http):
    """A tab. It must end with no script error, and with nothing fetched from elsewhere."""
    home, errors, fetched = str(http.base_url), [], []
    async with await browser.new_page(base_url=home, extra_http_headers=caller()) as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: fetched.append(request.url))
        yield page
    assert errors == []
    assert [address for address in fetched if not address.startswith(home)] == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_a_failure_is_found_read_and_retried_by_keyboard(client, bank, start_worker, page):
    await client.publish("order", chain(node("pay", "bank.charge", {"order": ref("input")})))
    await start_worker()
    instance = await client.start("order", 4711, idempotency_key="order-4711")
    await failure_of(instance)
    await page.goto("./")
    await expect(page.locator("#causes")).to_contain_text("The bank is closed.")

    await page.keyboard.press("/")
    await page.keyboard.type("order-4711\n")
    await expect(page.locator("#why")).to_contain_text("Failed at pay with bank_closed")
    await expect(page.get_by_text('"order": 4711')).to_be_visible()
    await expect(page.locator('[data-node="pay"].is-failed')).to_be_visible()

    bank.clear()
    await button(page, "Retry").press("Enter")
    await expect(page.locator("#status")).to_have_text("completed")
    await expect(page.locator("#timeline")).to_contain_text("Retried by u1")
    await expect(page.locator(".edge.taken")).to_have_count(2)
    assert await instance.result() == {"order": 4711}


async def test_a_request_is_approved_and_its_comment_outlives_an_update(client, launch, page):
    first = await launch(asks("u1", title=ref("input")), "A desk")
    await request_of(client, first)
    await request_of(client, second := await client.start("flow", "A chair"))
    await page.goto("approvals")
    chair = page.get_by_role("article").filter(has_text="A chair")
    await chair.get_by_label("Comment").fill("It is ")

    await first.cancel()
    await expect(page.get_by_role("article")).to_have_count(1)
    await page.keyboard.type("needed.")
    await button(chair, "Approve").click()
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert await outcome_of(second) == "approved"
    (decision,) = (await request_of(client, second)).decisions
    assert (decision.user, decision.comment) == ("u1", "It is needed.")


async def test_a_draft_is_corrected_and_published_over_a_conflict(client, page):
    await client.publish("flow", chain(node("a", "set"), output=1))
    await page.goto("definitions/flow/draft")
    source = page.get_by_label("The graph, as JSON")
    await source.fill(json.dumps(chain(node("a", "sett"), output=2)))
    await source.press("Control+s")
    await expect(page.locator("#findings")).to_contain_text('Did you mean "set"?')
    await expect(page.locator('[data-node="a"].is-finding')).to_be_visible()

    theirs = chain(node("a", "set"), output=3)
    checksum = (await client.definitions.get("flow")).draft.checksum
    await client.definitions.save_draft("flow", theirs, checksum=checksum)
    await source.fill(mine := json.dumps(chain(node("a", "set"), output=2)))
    await button(page, "Save and check").click()
    await expect(page.locator("#conflict")).to_contain_text("config.output")
    await expect(source).to_have_value(mine)
    assert (await client.definitions.get("flow")).draft.graph == theirs

    await button(page, "Save mine over theirs").click()
    await expect(page.locator("#findings")).to_contain_text("no findings")
    await button(page, "Publish").click()
    await button(page, "Save and publish").click()
    await expect(page.locator("#toast")).to_have_text("The draft was published.")
    assert await client.run("flow", inline=True) == 2
    assert (await client.definitions.versions("flow"))[0].published_by == "u1"


async def test_an_update_leaves_open_sections_and_a_refused_form_alone(launch, page):
    waits = (node(name, "wait", {"event": name}) for name in ("packed", "sent"))
    await until_waiting(instance := await launch(chain(*waits)))
    await page.set_viewport_size({"width": 375, "height": 700})
    await page.goto(f"instances/{instance.id}")
    assert await page.evaluate("document.documentElement.scrollWidth") == 375
    packed = page.locator("#timeline details").filter(has_text="packed")
    await packed.locator("summary").click()
    await button(page, "Signal").click()
    await page.get_by_label("Event").fill("sent")
    await (payload := page.get_by_label("Payload")).fill('{"code": ')
    await button(page, "Send").click()
    await expect(page.locator("#signal")).to_contain_text("The payload is not JSON")

    await payload.press("End")
    await instance.signal("packed")
    await expect(page.locator("#why")).to_contain_text("Waiting at sent")
    await expect(packed).to_have_attribute("open", "")
    await page.keyboard.type("7}")
    await button(page, "Send").click()
    assert await instance.result(30) == {"payload": {"code": 7}}
