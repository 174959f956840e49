"""`examples/invoices`, as its README runs it, with its own files and with files of real size."""

import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

from support import documents
from support.chat_requests import attached, text
from support.model_server import call, say

EXAMPLE = Path(__file__).parents[2] / "examples/invoices"
COMMAND = shlex.split(re.search(r"^    remit (.*)", (EXAMPLE / "README.md").read_text(), re.MULTILINE)[1])


async def run(team):
    await team.here()
    code, output, errors = await team.remit(*COMMAND, "--id", "m", "--json")
    assert code == 0, errors
    mission = json.loads(output)
    assert not mission["left_out"]
    amounts = [(each["total"], each["ordered"]) for each in mission["result"]["data"]["invoices"]]
    assert amounts == [("476.00", "476.00"), ("95.20", "59.20")]


async def test_the_rehearsal_reads_the_files_beside_it(team):
    shutil.copytree(EXAMPLE, team.folder, dirs_exist_ok=True)
    await run(team)
    first, *_, found = json.loads(await team.document("step", id="m", step=2))["prompt"]["messages"]
    assert [each["name"] for each in first["attachments"]] == ["invoice.pdf", "scan.png"]
    assert "Total: 476.00 EUR" in first["text"] and "PO-20000,Brook Couriers,59.2" in found["text"]


async def test_a_model_gets_a_large_pdf_and_a_scan_and_searches_a_long_workbook(team):
    shutil.copytree(EXAMPLE, team.folder, dirs_exist_ok=True)
    invoice, scan = documents.pdf("Alder Paper\nTotal: 476.00 EUR", padding=3_000_000), documents.image("95.20 EUR")
    orders = [[f"PO-{n}", {19_998: 476, 20_000: 59.2}.get(n, 1)] for n in range(1, 20_001)]
    files = {"invoice.pdf": invoice, "scan.png": scan, "orders.xlsx": documents.xlsx([["Order", "EUR"], *orders])}
    for name, data in files.items():
        (team.folder / name).write_bytes(data)
    agent, table, script = team.config.read_text().partition("[models.default]")
    searches, answer = tomllib.loads(script)["replies"]
    team.config.write_text(f'{agent}{table}\nprovider = "openai"\nbase_url = "{team.model.base_url}"\nmodel = "stub"')
    team.scripts["Record"] = [
        call(*((each["tool"], each["arguments"]) for each in searches["calls"])),
        say(answer["text"].replace('"95.20"', '"-95.20"')),
        say(answer["text"]),
    ]
    await run(team)

    first, _, last = team.requests("Record")
    assert attached(first) == [invoice, scan] and "Total: 476.00 EUR" in text(first)
    assert "Order,EUR\nPO-1,1\n" in text(first) and "The whole has 20002 lines" in text(first)
    assert "PO-19998" not in text(first) and "Our order number" in text(first)
    assert [re.search(r"PO-.*", each)[0] for each in team.results("Record")] == ["PO-19998,476", "PO-20000,59.2"]
    assert "greater than 0" in last["messages"][-1]["content"]
