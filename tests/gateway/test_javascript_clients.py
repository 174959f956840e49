"""A2A and MCP, each driven by its official client for JavaScript."""

import asyncio
import json
from pathlib import Path

import pytest
from support.model_server import call, say
from support.node import node_modules


@pytest.fixture
def drive(team):
    async def drive(protocol):
        node_modules()
        team.configure({"asker": "a2a = true\nmcp = true"})
        team.scripts["asker"] = [call(("ask", {"question": "Which year?"})), say("Summed up.")]
        token, _ = await (await team.here()).deployment.tokens.issue("me", 600)
        script = Path(__file__).with_name("javascript_clients.mjs")
        process = await asyncio.create_subprocess_exec("node", script, protocol, team.url, token, stdout=-1, stderr=-1)
        output, errors = await process.communicate()
        assert process.returncode == 0, errors.decode()[-3000:]
        return json.loads(output)

    return drive


async def test_a2a_asks_streams_completes_and_cancels(drive):
    seen = await drive("a2a")
    assert set(seen) == {"JSONRPC", "HTTP+JSON"}
    for each in seen.values():
        assert each["asked"]["status"]["message"]["parts"][0]["text"] == "Which year?"
        assert each["streamed"][-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"
        assert each["done"]["artifacts"][0]["parts"][0]["text"] == "Summed up."
        assert each["canceled"]["status"]["state"] == "TASK_STATE_CANCELED"


async def test_mcp_lists_calls_elicits_and_reads_in_both_revisions(team, drive):
    questions = ["asker asks: Which year?"]
    each = {"tools": ["asker", "remit_result"], "questions": questions, "text": "Summed up.", "state": "completed"}
    assert await drive("mcp") == {"2026-07-28": each, "2025-11-25": each}
    assert team.results("asker") == ["2026"]
