"""Agents read the files that they are given, and the results that were cut."""

import base64
import json
import re

from support import documents
from support.chat_requests import attached, text
from support.model_server import call, fail, say, to

from remit.actors.time_travel.replaying import replay_export
from remit.config.loading import load_settings
from remit.projections.audit.export_file import load_export
from remit.tools.documents.reader import DocumentReader

CARD = "4111 1111 1111 1111"
TOOLS = """
@tool(effect="read")
def plot() -> File:
    return File("plot.png", (HERE / "plot.png").read_bytes())

@tool(effect="read", untrusted=True)
def dump() -> str:
    return "".join(f"line {n}\\n" for n in range(5000))
"""


def given(**files):
    def one(name, content):
        data = base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
        return {"file": {"name": name.replace("_", "."), "base64": data}}

    return {"inputs": [one(name, content) for name, content in files.items()]}


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def notes(mission):
    return [each["message"] for each in mission["left_out"] if each["kind"] in ("files", "attachments")]


def read(name, **more):
    return ("read_file", {"name": name, **more})


def read_on(request):
    name, start = re.findall(r'name="(.*?)" and start=(\d+)', text(request))[-1]
    return call(read(name, start=int(start)))


async def test_files_are_read_shown_searched_and_kept_for_later_turns(team, monkeypatch):
    opened, real = [], DocumentReader.read
    monkeypatch.setattr(DocumentReader, "read", lambda self, file: opened.append(file.name) or real(self, file))
    team.configure({"a": 'delegates = { b = "auto" }', "b": "", "plain": ""}, lease=10)
    await team.here()
    note, picture, bill = "Five thousand. " * 340, documents.image(), documents.pdf("First page", "Sum 99 EUR")
    book = documents.xlsx(Towns=[["id", "city"], *([n, f"City {n}"] for n in range(5000))], Fixes=[["none"]])
    team.scripts["a"] = [
        call(read("book.xlsx", search="city  4321"), read("bill.pdf", pages=2), read("nothing.txt")),
        lambda request: call(read("book.xlsx", start=int(re.search(r"start=(\d+)", text(request))[1]))),
        call(to("b", inputs={"file": "letter.docx"})),
        say("Done."),
        say("Again."),
    ]
    files = {"note_txt": note, "scan_png": picture, "bill_pdf": bill, "book_xlsx": book}
    files |= {"letter_docx": documents.docx("Dear Ana"), "locked_pdf": documents.pdf("Hidden", password="x")}
    await team.submit("a", conversation="c", limits={"tokens": 200_000}, **given(**files))
    await team.submit("plain", id="plain")
    mission = await team.completed()

    first, second, third, _ = team.requests("a")
    assert attached(first) == [picture] and offered(first)[-1] == "read_file"
    assert note.strip() in text(first) and text(first).count("Five thousand") == 340
    assert "Dear Ana" in text(first) and "Sum 99 EUR" in text(first) and "City 4321" not in text(first)
    assert re.search(r"The whole has 500\d lines", text(first))
    assert re.search(r'It has 2 sheets: "Towns" at 0, "Fixes" at \d{5}', text(first))
    assert re.search(r"locked.pdf\W+ cannot be read: .*password", text(first))
    assert [re.sub(r": .*password.*", "", each) for each in notes(mission)] == ["a could not read 'locked.pdf'"]
    found, page, missing, more = team.results("a")[:4]
    assert "City 4321" in found and "Lines found: 1." in found
    assert "Sum 99" in page and "First page" not in page and attached(second)[1].startswith(b"%PDF")
    assert "you have no file" in missing
    last_seen = int(re.findall(r"City (\d+)", text(first))[-1])
    assert int(re.search(r"City (\d+)", more)[1]) == last_seen + 1
    assert opened.count("book.xlsx") == 1
    assert "Dear Ana" in text(team.requests("b")[0])
    assert (await team.events("model_requested"))[0]["reserved"] > 1600 + len(text(first)) // 3

    step = await team.document("step", id="m", step=1)
    (message,) = json.loads(step)["prompt"]["messages"]
    assert message["text"] in text(first) and [each["name"] for each in message["attachments"]] == ["scan.png"]

    await team.submit("a", "And?", id="next", conversation="c")
    await team.completed("next")
    assert attached(team.requests("a")[-1]) == attached(third) and "read_file" in offered(team.requests("a")[-1])

    await team.request("fork", id="m", at=0, new_id="fork")
    await team.completed("fork")
    assert team.requests("a")[5]["messages"] == first["messages"]
    await team.completed("plain")
    assert "read_file" not in offered(team.requests("plain")[0])


async def test_results_are_shown_and_read_on_also_in_the_next_turn(team):
    (team.folder / "plot.png").write_bytes(picture := documents.image())
    team.configure({"a": 'tools = { plot = "auto", dump = "auto" }'}, TOOLS, lease=10)
    await team.here()
    team.scripts["a"] = [call(("dump", {})), say("One."), read_on, call(("plot", {})), say("Two.")]
    await team.submit("a", conversation="c")
    await team.completed()
    await team.submit("a", id="next", conversation="c")
    await team.completed("next")
    assert ["read_file" in offered(each) for each in team.requests("a")] == [False, True, True, True, True]
    start, rest, _ = team.results("a")
    whole = "".join(f"line {n}\n" for n in range(5000))
    assert (
        whole.startswith(start.partition("\n[Excerpt")[0] + rest.partition("\n[This is only")[0])
        and "line 3000" in rest
    )
    assert (await team.events("call_finished", "next"))[0]["untrusted"]
    assert attached(team.requests("a")[-1]) == [picture]


async def test_what_a_model_cannot_or_may_not_see(team):
    blind = f'[models.blind]\nprovider = "openai"\nbase_url = "{team.model.base_url}"\nmodel = "stub"\nmedia = []\n'
    agents = {"blind": 'model = "blind"', "picky": "", "small": "", "own": 'tools = { read_file = "auto" }'}
    agents["guarded"] = 'guardrails = ["personal_data"]'
    team.configure(agents, '@tool(effect="read")\ndef read_file(path: str) -> str:\n    return "mine"', blind, lease=10)
    await team.here()
    team.scripts["picky"] = lambda request: fail(400, "Invalid file") if attached(request) else say("Done.")
    too_long = fail(400, "This model's maximum context length is 4000 tokens")
    team.scripts["small"] = lambda request: too_long if attached(request) else say("Done.")
    team.scripts["own"] = [call(("read_file", {"path": "x"}), ("read_task_file", {"name": "a.txt"})), say("Done.")]
    long = "x\n" * 10_000 + f"Card {CARD}\n"
    team.scripts["guarded"] = [call(("read_task_file", {"name": "long.txt", "start": 20_012})), say("Done.")]
    bill, mixed = documents.pdf("Sum 99 EUR"), documents.pdf("Cover", None)
    await team.submit("blind", id="blind", **given(scan_pdf=documents.scan(), a_png=documents.image(), mixed_pdf=mixed))
    await team.submit("picky", id="picky", **given(bill_pdf=bill))
    await team.submit("small", id="small", **given(bill_pdf=bill))
    await team.submit("own", id="own", **given(a_txt="Hello"))
    await team.submit("guarded", id="g", **given(card_pdf=documents.pdf(f"Card {CARD}"), bill_pdf=bill, long_txt=long))

    assert sorted(notes(await team.completed("blind"))) == [
        "blind could not read 'a.png': it is an image, and the model takes no images",
        "blind could not read 'scan.pdf': it is a scan, and the model takes no PDFs",
        "blind could not read the scanned pages (2) of 'mixed.pdf': the model takes no PDFs",
    ]
    (request,) = team.requests("blind")
    assert not attached(request) and "Cover" in text(request) and text(request).count("Do not guess") == 3

    for agent, told in (("picky", "without seeing 'bill.pdf'"), ("small", "For lack of room")):
        (note,) = notes(await team.completed(agent))
        refused, request = team.requests(agent)
        assert told in note and attached(refused) == [bill]
        assert "Sum 99 EUR" in text(request) and "not attached after all" in text(request)

    await team.completed("own")
    assert team.results("own") == ["mine", "Hello"]

    await team.completed("g")
    request = team.requests("guarded")[-1]
    assert attached(request) == [bill] and "Card [" in text(request) and "1111" not in text(request)
    assert "guardrail_ruled" in {each["type"] for each in await team.events(id="g") if each.get("verdict") == "redact"}

    code, output, errors = await team.remit("show", "blind")
    assert code == 0 and "blind could not read 'scan.pdf': it is a scan" in output, errors
    for mission in ("g", "picky", "small"):
        export = load_export(await team.document("export", id=mission, content=True))
        found = await replay_export(export, load_settings(team.config), strict=True)
        assert found["ok"], found


async def test_a_result_that_is_cut_for_the_context_window_can_be_searched(team):
    tools = '@tool(effect="read")\ndef dump() -> str:\n    return "filler\\n" * 2000 + "the end"'
    team.configure({"a": 'tools = { dump = "auto" }'}, tools, model="context_window = 2500", lease=10)
    await team.here()
    team.scripts["a"] = lambda request: (
        say("Found.")
        if "Lines found" in text(request)
        else call(read("m/t1.1.1.txt", search="the end") if "m/t1.1.1.txt" in text(request) else ("dump", {}))
    )
    await team.submit("a")
    await team.completed()
    assert team.results("a")[-1] == "[At 14000] the end\n[Lines found: 1.]"
