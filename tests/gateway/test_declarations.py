"""What follows from the declarations in `remit.api` agrees with them, and they with the rest of Remit."""

import ast
import re
from pathlib import Path
from typing import get_args

import pytest
from msgspec import json
from support import declared
from support.model_server import call, say

import remit
from remit import Client, RemitError
from remit.actors.intake.body import Body
from remit.actors.sync.items import MOST_PIECES
from remit.api.catalog import VERBS
from remit.api.common import ROOT_TASK, MissionState
from remit.api.devices import SyncPushRequest
from remit.api.missions import SubmitRequest
from remit.base.errors import ErrorCode
from remit.client.over_nats import NatsClient
from remit.events.ids import ROOT
from remit.events.values import State
from remit.gateway.console.generate import generated_files
from remit.gateway.http.openapi import document
from remit.gateway.verbs.binding import HANDLERS

SOURCE = Path(remit.__file__).parent

TOOLS = '''
@tool
def pay(text: str) -> str:
    """Pay."""
    return "paid"
'''


def test_every_verb_has_a_handler_and_says_whether_it_comes_in_chunks():
    assert {"submit", *HANDLERS} == set(VERBS)
    for name, verb in VERBS.items():
        offset = json.schema(verb.request)["$defs"][verb.request.__name__]["properties"].get("offset", {})
        assert verb.in_chunks == (offset.get("default") == 0), name


def test_the_consoles_generated_files_are_current():
    stale = [file.name for file, text in generated_files().items() if file.read_text() != text]
    assert not stale, "run `python -m remit.gateway.console.generate`"


def test_the_openapi_document_has_each_verbs_summary_reply_and_errors():
    found = document()
    get = found["paths"]["/api/get"]["post"]
    assert get["summary"] == "Show a mission." and get["responses"]["404"]["x-codes"] == ["not_found"]
    assert "#/components/schemas/Mission" in str(get["responses"]["200"])
    assert set(re.findall(r"#/components/schemas/(\w+)", str(found))) == set(found["components"]["schemas"])


def test_what_api_repeats_from_the_layers_above_it_is_the_same():
    def shape(kind):
        def inlined(schema):
            if not isinstance(schema, dict):
                return [inlined(each) for each in schema] if isinstance(schema, list) else schema
            if "$ref" in schema:
                return inlined(whole["$defs"][schema["$ref"].rpartition("/")[2]])
            ignored = ("title", "description", "default", "additionalProperties") if "type" in schema else ("default",)
            return {key: inlined(value) for key, value in schema.items() if key not in ignored}

        return inlined(whole := json.schema(kind))

    assert shape(SubmitRequest) == shape(Body)
    assert (ROOT_TASK, MissionState) == (ROOT, State)
    assert shape(SyncPushRequest)["properties"]["piece"]["maximum"] == MOST_PIECES - 1


def test_every_code_that_the_source_raises_is_an_error_code():
    folders = [each.parent for each in SOURCE.glob("*/__init__.py") if each.parent.name != "tests"]
    raised = {
        node.args[0].value
        for folder in folders
        for file in folder.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "RemitError" and node.args
        if isinstance(node.args[0], ast.Constant)
    }
    assert len(raised) > 50 and raised - set(get_args(ErrorCode)) == set()


def test_an_undeclared_key_type_or_code_is_noticed():
    declared.check_response("memory_forget", {"forgotten": "a"})
    assert not declared.mismatches
    for response in ({"forgotten": "a", "more": 1}, {"forgotten": 1}, {}, {"error": {"code": "cycle"}}):
        declared.check_response("memory_forget", response)
        assert declared.mismatches
        declared.mismatches.clear()


async def test_the_same_calls_work_over_http_and_over_nats(team):
    team.configure(
        {"a": 'tools.pay = "propose"'}, TOOLS, "[limits]\ntokens = 10_000_000", model="context_window = 10_000_000"
    )
    team.scripts["a"] = [call(("pay", arguments := {"text": "x" * 1_200_000})), say("Paid.")]
    runtime = await team.here()
    async with Client(team.url, (await runtime.deployment.tokens.issue("ann", 60))[0]) as over_http:
        for client in (over_http, NatsClient(runtime.connection, "bob", "remote")):
            id = (await client.submit(agent="a", objective="Pay."))["id"]
            (proposal,) = (await client.get(id=id, wait=30))["proposals"]
            assert proposal["arguments"] == arguments, "a reply that was cut comes whole"
            await client.approve(id, proposal["id"], arguments={"text": "less"})
            assert (await client.get(id, wait=30))["result"]["text"] == "Paid."
            assert (await client.step(id=id, step=2))["reply"]["text"] == "Paid."
            assert (await client.export(id=id)).startswith(b"{")

            for title in "abc":
                await client.record_create(module="todo", values={"title": title})
            pages = [page async for page in client.record_list.pages(2, module="todo", sort="title")]
            assert [each["values"]["title"] for page in pages for each in page["records"]] == ["a", "b"]

            with pytest.raises(RemitError) as raised:
                await client.get(id="other")
            assert raised.value.code == "not_found"
