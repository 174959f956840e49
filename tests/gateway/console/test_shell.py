"""What all pages of the console rest on: the session, commands, drafts and the live connection."""

import asyncio
import json
import signal

import aiohttp
import pytest
from playwright.async_api import expect
from support.browser import PLAIN_HOST, accessible, console
from support.model_server import call, say
from support.team import eventually

from remit.cli.admin.token import sign_in_link

LOST = "connection to the server is lost"
PAY = "from remit import tool\n@tool\ndef pay(amount: int):\n    'Pays.'\n    record(amount)\n"
# These use the shared modules as a page does, so that they do not depend on the wording of any page.
ADD_FORM = """async () => {
  const { form, field, h, action } = await import("./console/lib/dom.js");
  const { call } = await import("./console/lib/api.js");
  const save = async ({ title }) => {
    await call("record_create", { module: "todo", values: { title } });
    document.body.dataset.saved = title;
  };
  const pin = field("Pin", h("input", { name: "pin", type: "password" }));
  document.querySelector("main").append(
    form(save, { "data-draft": "chore" }, field("Chore", h("input", { name: "title" })), pin, h("button", "Keep")),
    action("Add one", () => save({ title: "Clicked" })),
  );
}"""
CALL = """async ([verb, fields]) => (await import("./console/lib/api.js")).call(verb, fields)
  .catch(({ code, isOutcomeUnknown }) => ({ code, isOutcomeUnknown }))"""
FOLLOW = """async (id) => {
  const { follow } = await import("./console/lib/api.js");
  window.seen = [];
  const take = (kind, data) => kind === "event" && seen.push(data.cursor);
  window.followed = follow({ id }, new AbortController().signal, take).then(() => seen, (error) => error.code);
}"""


@pytest.fixture(autouse=True)
def patient():
    expect.set_options(timeout=30_000)


def configure(team):
    team.configure({"a": 'tools.pay = "propose"\nmodules = ["todo"]'}, PAY, lease=10)
    team.scripts["a"] = [call(("pay", {"amount": 1})), say("Paid.")]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def tab(page, address):
    other = await page.context.new_page()
    await other.goto(address)
    return other


async def titles(team, user="me"):
    return sorted(
        each["values"]["title"] for each in (await team.request("record_list", user, module="todo"))["records"]
    )


async def users_with_tokens(runtime, *users):
    async def are_all():
        return sorted(each.user for each in await runtime.deployment.tokens.valid()) == list(users)

    await eventually(are_all)


async def lose_replies(page, verb, count):
    """The server gets each request, and the page does not get the first replies."""
    left = iter(range(count))

    async def lose(route):
        response = await route.fetch()
        await (route.fulfill(response=response) if next(left, None) is None else route.abort())

    await page.route(f"**/api/{verb}", lose)


async def test_neither_half_of_a_browsers_session_works_alone(team):
    configure(team)
    runtime = await team.here(worker=False)
    token, _ = await runtime.deployment.tokens.issue("ann", 60)
    async with aiohttp.ClientSession(team.url, cookie_jar=aiohttp.DummyCookieJar()) as http:
        pasted = {"Authorization": f"Bearer {token}", "Origin": "https://remit.example"}
        response = await http.put("/api/session", headers=pasted)
        cookie, *attributes = response.headers["Set-Cookie"].split("; ")
        assert {"HttpOnly", "SameSite=Strict", "Secure"} < set(attributes)
        handle = (await response.json())["handle"]
        both = {"Cookie": cookie, "Remit-Session": handle}
        for headers, status in [
            (both, 200),
            ({"Cookie": cookie}, 401),
            ({"Remit-Session": handle}, 401),
            ({"Authorization": f"Bearer {handle}"}, 401),
            (both | {"Remit-Session": "é"}, 401),
            (both | {"Sec-Fetch-Site": "same-site"}, 403),
        ]:
            assert (await http.post("/api/list", headers=headers, json={})).status == status
        assert (await http.get("/metrics", headers=both)).status == 401
        assert "Max-Age=0" in (await http.delete("/api/session", headers=both)).headers["Set-Cookie"]
        await users_with_tokens(runtime, "ann")

        bad_key = {"line": "l", "missions": {"a\nb": {"id": "m"}}}
        assert (await http.post("/api/events", headers=both, json=bad_key)).status == 400
        await team.submit("a", id="own", user="ann")
        await team.submit("a", id="theirs")
        response = await http.post("/api/events", headers=both, json={"line": "l", "missions": {"a": {"id": "own"}}})
        await response.content.readuntil(b"key: a\nevent: mission\n")
        wanted = {"line": "l", "missions": {"b": {"id": "theirs", "owner": "me"}}}
        for user, is_open in [("me", False), ("ann", True)]:
            headers = {"Authorization": f"Bearer {(await runtime.deployment.tokens.issue(user, 60))[0]}"}
            assert await (await http.patch("/api/events", headers=headers, json=wanted)).json() == {"is_open": is_open}
        await response.content.readuntil(b"key: b\nevent: error\ndata: ")
        assert json.loads(await response.content.readline())["error"]["code"] in ("forbidden", "not_found")
        response.close()


async def test_a_tab_acts_only_as_the_user_that_it_names_and_commands_take_effect_once(team):
    configure(team)
    runtime = await team.here()
    async with console(runtime, team.url) as sign_in:
        ann = await sign_in("ann")
        await ann.evaluate(ADD_FORM)
        await lose_replies(ann, "record_create", 1)
        await ann.get_by_label("Chore").fill("Milk")
        await button(ann, "Keep").click()
        await expect(ann.locator("body")).to_have_attribute("data-saved", "Milk")
        await button(ann, "Add one").click()
        await expect(ann.locator("body")).to_have_attribute("data-saved", "Clicked")
        await button(ann, "Add one").dispatch_event("click", {"detail": 2})

        await team.submit("a", user="ann")
        await team.waiting(user="ann")
        await lose_replies(ann, "approve", 1)
        assert (await ann.evaluate(CALL, ["approve", {"id": "m", "proposal": "t1.p1"}]))["id"] == "m"
        await team.completed(user="ann")
        assert (team.ledger, await titles(team, "ann")) == ([[1]], ["Clicked", "Milk"])

        link = await sign_in_link(runtime.deployment, "bob", team.url)
        bob = await tab(ann, link)
        await expect(bob.locator(".account b")).to_have_text("bob")
        await expect(ann.get_by_role("alert")).to_contain_text("now signed in as bob")
        refused = await ann.evaluate(CALL, ["record_create", {"module": "todo", "values": {"title": "Ann's"}}])
        assert (refused, await titles(team, "bob")) == ({"code": "unauthorized", "isOutcomeUnknown": False}, [])
        await users_with_tokens(runtime, "bob")
        assert await bob.evaluate("document.cookie") == ""

        await bob.goto(link)
        await expect(bob.get_by_role("alert")).to_contain_text("this link was used")
        await button(ann, "Continue as bob").click()
        await expect(ann.locator(".account b")).to_have_text("bob")


@pytest.mark.long
async def test_what_was_typed_outlasts_a_revoked_session_and_a_reload_but_not_signing_out(team):
    configure(team)
    runtime = await team.here(worker=False)
    tokens = runtime.deployment.tokens
    async with console(runtime, team.url) as sign_in:
        page, bob = await sign_in(viewport={"width": 375, "height": 700}), await sign_in("bob")
        await page.evaluate(ADD_FORM)
        await page.get_by_label("Chore").fill("Milk")
        await page.get_by_label("Pin").fill("SECRET")
        assert "SECRET" not in await page.evaluate("JSON.stringify(localStorage)")
        await tokens.revoke(lambda token: token.user == "me")
        await expect(page.get_by_role("alert")).to_contain_text("was revoked")
        for scheme in ("light", "dark"):
            await page.emulate_media(color_scheme=scheme)
            await accessible(page)
        await page.goto(await sign_in_link(runtime.deployment, "me", team.url))
        await expect(page.get_by_label("Pin")).to_have_value("SECRET")
        await accessible(page)

        async def reopened(chore):
            await page.get_by_role("navigation").wait_for()
            await page.evaluate(ADD_FORM)
            await expect(page.get_by_label("Chore")).to_have_value(chore)

        await lose_replies(page, "record_create", 5)
        await button(page, "Keep").click()
        await expect(page.get_by_role("alert")).to_contain_text("may or may not have taken effect")
        await page.reload()
        await reopened("Milk")
        await button(page, "Keep").click()
        await expect(page.locator("body")).to_have_attribute("data-saved", "Milk")
        assert await titles(team) == ["Milk"]
        await page.reload()
        await reopened("")

        await page.get_by_label("Chore").fill("Eggs")
        await page.route("**/api/**", lambda route: route.abort())
        await button(page, "Sign out").click()
        await expect(page.get_by_text("Keep this tab open")).to_be_visible()
        await users_with_tokens(runtime, "bob", "me")
        await page.unroute("**/api/**")
        await users_with_tokens(runtime, "bob")
        await expect(page.get_by_text("Keep this tab open")).to_be_hidden()
        await page.get_by_label("Token").fill(f" {(await tokens.issue('me', 60))[0]} ")
        await page.keyboard.press("Enter")
        await reopened("")
        assert "missions" in await bob.evaluate(CALL, ["list", {}])


@pytest.mark.long
async def test_eight_tabs_on_plain_http_outlast_failed_polls_a_hung_server_and_a_restart(team):
    configure(team)
    runtime, server = await team.here(serve=False), await team.serve()
    url, ids = server.url.replace("127.0.0.1", PLAIN_HOST), [f"m{number}" for number in range(8)]
    for id in ids:
        await team.submit("a", id=id)
        await team.waiting(id)
    async with console(runtime, url) as sign_in:
        page = await sign_in()
        assert not await page.evaluate("isSecureContext")
        failure = {"error": {"code": "internal", "message": "a fault"}}
        await page.route("**/api/inbox", lambda route: route.fulfill(status=500, json=failure))
        await page.goto(f"{url}/#/inbox")
        await expect(page.get_by_text("may be out of date: a fault")).to_be_visible()
        await page.unroute("**/api/inbox")
        await expect(page.get_by_role("main")).to_contain_text("pay")
        await expect(page.get_by_text("may be out of date")).to_be_hidden()

        tabs = []
        for id in ids:
            tabs.append(each := await tab(page, f"{url}/#/missions/{id}"))
            await expect(each.get_by_role("main")).to_contain_text("pay")
            await each.evaluate(FOLLOW, id)
        await page.evaluate("delete globalThis.SharedWorker")
        await page.evaluate(FOLLOW, "missing")
        assert await page.evaluate("followed") == "not_found"
        await tabs.pop(0).close()

        server.signal(signal.SIGSTOP)
        try:
            await expect(page.get_by_text(LOST)).to_be_visible()
        finally:
            await server.kill()
        address = server.url.removeprefix("http://")
        await team._start("serve", "--config", team.config, "--http", address, env=None)
        await expect(page.get_by_text(LOST)).to_be_hidden()
        for id, each in zip(ids[1:], tabs, strict=True):
            assert (await each.evaluate(CALL, ["approve", {"id": id, "proposal": "t1.p1"}]))["id"] == id
            await expect(each.get_by_role("main")).to_contain_text("Paid.")
            seen = await asyncio.wait_for(each.evaluate("followed"), 30)
            assert seen == [event["cursor"] for event in await team.events(id=id)]
