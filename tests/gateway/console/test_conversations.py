"""Conversations as a thread, with Markdown and files."""

import asyncio
import base64
import json
from pathlib import Path

import pytest
from playwright.async_api import expect
from support.browser import accessible, console
from support.model_server import Raw, call, delta, say
from support.node import node_modules

from remit.gateway import console as package

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
CHART = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="240" height="90"><script>alert(1)</script>'
    '<path d="M20 90V50h50v40zM95 90V30h50v60zM170 90V10h50v80z" fill="teal"/></svg>'
)
TOOLS = f'''

@tool(effect="write")
def pay(amount: int) -> File:
    """Pays."""
    record(amount)
    return File("chart.svg", {CHART!r})
'''
ANSWER = """is **paid**.

| Item | Amount |
|---|--:|
| Paper & ink | 820 |

1. Book it
2. File `R&amp;D`

```python
print("<b>paid</b>")
```
"""
DROP = """(area, [name, data]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(data), (each) => each.charCodeAt(0))], name));
  area.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
SHOW = """async ([text, cited]) => {
  const { outcome } = await import("./console/pages/mission_result.js");
  const citations = cited.map(([url, verified]) => ({ url, verified, retrieved: verified, unverified: [] }));
  const shown = outcome({ result: { text, citations, artifacts: [] } }).flat().filter(Boolean);
  document.querySelector("main").replaceChildren(...shown);
}"""


def streamed(gate):
    async def pieces():
        while not gate.is_set():  # Text is not sent again, and the page may begin to listen late.
            yield f"data: {json.dumps(delta(content='*It* '))}\n\n".encode()
            await asyncio.sleep(0.1)
        yield f"data: {json.dumps(delta('stop', content=ANSWER))}\n\ndata: [DONE]\n\n".encode()

    return Raw(pieces(), headers={"Content-Type": "text/event-stream"})


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


@pytest.mark.parametrize(
    ("copy", "original"),
    [("marked.esm.js", "lib/marked.esm.js"), ("marked.esm.d.ts", "lib/marked.d.ts"), ("marked.LICENSE", "LICENSE")],
)
def test_the_copy_of_marked_is_unaltered(copy, original):
    kept = Path(package.__file__).parent / "static/lib/vendor" / copy
    assert kept.read_bytes() == (node_modules() / "marked" / original).read_bytes()


async def test_a_thread_with_files_a_question_an_approval_and_a_streamed_answer(team):
    gate, ledger = asyncio.Event(), b"paper,820\n" * 50_000
    team.configure({"clerk": 'tools = { pay = "propose" }'}, TOOLS, lease=10)
    team.scripts["clerk"] = [
        call(("ask", {"question": "Which year?"})),
        call(("pay", {"amount": 820})),
        lambda _: streamed(gate),
        say("You are welcome."),
    ]
    runtime = await team.here()
    expect.set_options(timeout=20_000)
    async with console(runtime, team.url) as sign_in:
        page = await sign_in()
        await page.get_by_role("link", name="Conversations").click()
        await expect(page.locator("h1")).to_have_text("Conversations")
        await page.get_by_label("Objective").fill("Pay the invoice.")
        async with page.expect_file_chooser() as chooser:
            await button(page, "Attach files").press("Enter")
        await (await chooser.value).set_files([file("März.csv", ledger), file("no.txt", b"x"), file("empty.txt", b"")])
        await button(page, "Remove no.txt").click()
        await page.locator(".composer").evaluate(DROP, ["scan.png", PIXEL])
        await button(page, "Start").click()

        first, second = page.locator(".turn").nth(0), page.locator(".turn").nth(1)
        await expect(first.locator(".asked .file")).to_contain_text(["März.csv", "empty.txt", "scan.png"])
        await expect(first.get_by_alt_text("scan.png")).to_have_js_property("naturalWidth", 1)
        async with page.expect_download() as saved:
            await first.get_by_role("button", name="März.csv").click()
        assert (await (await saved.value).path()).read_bytes() == ledger

        # What is typed below an open question can be its answer.
        await expect(first.get_by_role("article")).to_contain_text("Which year?")
        box = page.get_by_label("Follow up")
        await box.fill("2026")
        await box.press("Enter")
        await page.get_by_role("dialog").wait_for()
        await page.keyboard.press("Escape")
        await expect(page.get_by_role("alert")).to_have_text("It was not sent.")
        await box.press("Enter")
        await button(page, "Send as the answer").click()
        await expect(box).to_have_value("")
        await expect(first.locator(".exchanges")).to_contain_text("Which year?2026")

        await button(first, "Approve").wait_for()
        await box.fill("Thank you.")
        await page.locator(".turns").evaluate(DROP, ["note.txt", base64.b64encode(b"Hello").decode()])
        await box.press("Enter")
        await expect(second).to_contain_text("Queued. It starts when the earlier turn, which waits for an answer")
        await expect(second.locator(".file")).to_have_text("note.txt (5 bytes)")
        await expect(page.locator(".chip")).to_have_count(0)
        await page.screenshot(path="/tmp/shots/thread-waiting.png")  # SHOT
        await button(first, "Approve").click()
        await expect(first.locator(".live-answer em").first).to_have_text("It")
        gate.set()
        await expect(second.locator(".result")).to_contain_text("You are welcome.")
        await expect(page.locator(".live-answer *")).to_have_count(0)
        assert team.ledger == [[820]]
        assert "2026" in team.results("clerk")[0]

        await page.reload()
        await expect(first.locator(".result td")).to_have_text(["Paper & ink", "820"])
        await expect(first.locator(".result li")).to_have_text(["Book it", "File R&amp;D"])
        await expect(first.locator(".result pre")).to_have_text('print("<b>paid</b>")')
        await expect(first.get_by_alt_text("chart.svg")).to_have_js_property("naturalWidth", 240)
        await expect(first.locator(".exchanges")).to_contain_text("Which year?2026")
        await expect(first.locator(".asked .file")).to_have_count(3)
        await page.set_viewport_size({"width": 1280, "height": 1150})  # SHOT
        await page.screenshot(path="/tmp/shots/thread-light.png")  # SHOT
        await accessible(page)
        await page.set_viewport_size({"width": 375, "height": 700})
        await page.emulate_media(color_scheme="dark")
        await accessible(page)
        await page.screenshot(path="/tmp/shots/thread-phone.png", full_page=True)  # SHOT


@pytest.mark.long
async def test_a_models_text_runs_nothing_loads_nothing_and_hides_nothing(team):
    team.configure({"clerk": ""})
    async with console(await team.here(worker=False), team.url) as sign_in:
        page = await sign_in()
        await page.get_by_text("No missions yet").wait_for()
        good, other = f"{team.url}/good", f"{team.url}/other"
        text = (
            f"[Good]({good})[^1] [other]({other}) [unverified] ![pixel]({other}.png) [run](javascript:alert(1))\n\n"
            f'<script>alert(1)</script>\n\nA <img src="{other}" onerror="alert(1)"> &lt;b&gt; &amp;lt; &#65;\n\n'
            f"[7]: {other}/7\n\n- [x] done\n\n```\n[^2]: code\n```\n\n[^1]: {good}"
        )
        await page.evaluate(SHOW, [text, [(good, True), (other, False), ("javascript:alert(1)", True)]])
        await expect(page.locator("main :is(img, script, input)")).to_have_count(0)
        await expect(page.locator("main a")).to_have_text(["Good", good])
        await expect(page.locator(".markdown :is(sup, .badge)")).to_have_text(["[1]", "unverified"])
        shown = await page.locator(".markdown").inner_text()
        for part in (f"other ({other})", "<script>alert(1)</script>", "<b> &lt; A", f"[7]: {other}/7", "[^2]: code"):
            assert part in shown
        for hard in (">" * 20_000 + " end", "*a " * 30_000 + "end", "[" * 50_000 + "end"):
            await page.evaluate(SHOW, [f"Text\n\n{hard}", []])
            await expect(page.locator(".markdown")).to_contain_text("end")


@pytest.mark.long
async def test_long_threads_drafts_refused_files_and_stopping(team):
    schema = 'input_schema = { type = "object", required = ["invoice"] }'
    team.configure({"clerk": "", "strict": schema}, lease=10)
    team.scripts["clerk"] = lambda _: say("Noted.")
    runtime = await team.here()
    for number in range(22):
        await team.submit("clerk", f"Turn {number}", id=f"m{number}", conversation="shop")
    await team.completed("m21")
    expect.set_options(timeout=20_000)
    async with console(runtime, team.url) as sign_in:
        page = await sign_in()
        await page.goto(f"{team.url}/#/conversations/shop")
        await expect(page.locator(".turn")).to_have_count(20)
        await expect(page.get_by_text("Turn 21")).to_be_in_viewport()
        await button(page, "Show earlier turns").click()
        await expect(page.locator(".asked > p")).to_have_text([f"Turn {number}" for number in range(22)])

        team.scripts["clerk"] = lambda _: call(("ask", {"question": "Sure?"}))
        await team.submit("clerk", "From elsewhere", id="late", conversation="shop")
        await page.get_by_label("Your answer").wait_for()
        await page.get_by_label("Follow up").fill("Something else")
        await button(page, "Send").click()
        await button(page, "Send as a new message").click()
        await expect(page.locator(".turn").last).to_contain_text("Queued.")
        await button(page.locator(".turn").nth(22), "Stop").click()
        await expect(page.locator(".turn").nth(22).locator(".turn-foot")).to_contain_text("canceled")
        await page.locator(".turn").last.get_by_label("Your answer").fill("Yes")
        team.scripts["clerk"] = lambda _: say("Good.")
        await button(page.locator(".turn").last, "Answer").click()
        await expect(page.locator(".turn").last).to_contain_text("Good.")

        await page.get_by_label("Follow up").fill("Half a thought")
        await page.get_by_role("link", name="New conversation").click()
        await page.get_by_label("Agent", exact=True).select_option("strict")
        await page.get_by_label("Objective").fill("Book it.")
        with (huge := team.folder / "huge.bin").open("wb") as opened:
            opened.truncate(101 << 20)
        await page.locator("[type=file]").set_input_files(huge)
        await expect(page.get_by_role("alert")).to_contain_text("larger than the limit of 100 MiB")
        await page.locator("[type=file]").set_input_files([file("a.txt", b"820")])
        await button(page, "Start").click()
        await expect(page.get_by_role("alert")).to_contain_text("do not fit the schema")
        await page.get_by_text("More options").click()
        await page.get_by_label("Inputs, as JSON").fill('{"invoice": {"file": "a.txt"}}')
        await page.set_viewport_size({"width": 375, "height": 700})
        await accessible(page)
        await page.screenshot(path="/tmp/shots/thread-start.png", full_page=True)  # SHOT
        await button(page, "Start").click()
        await expect(page.locator(".asked .file")).to_have_text("a.txt (3 bytes)")
        await expect(page.locator(".result")).to_contain_text("Done.")

        await page.goto(f"{team.url}/#/conversations/nothing")
        await expect(page.locator("main")).to_contain_text("There is no such conversation.")
        await page.goto(f"{team.url}/#/conversations/shop")
        await page.reload()
        await expect(page.get_by_label("Follow up")).to_have_value("Half a thought")
