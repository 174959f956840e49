"""What published servers and editors' files do, and a test server would not think of."""

import json
import sys

import pytest
from mcp import types
from support.model_server import call, say
from support.team import eventually

from remit.base.errors import RemitError
from remit.tools.mcp.contents import output_of
from remit.tools.mcp.settings import McpServerSettings, read_servers
from remit.tools.mcp.target import target_of
from remit.tools.secrets import Secrets

SERVER = r"""
import json, os, sys
if not os.path.exists("mended"):
    sys.exit("noise\n" * 50_000 + "\x1b[31mno database for " + os.environ["TOKEN"])
takes = {"count": {"type": "integer"}, "name": {"type": "string", "pattern": r"^\p{L}+$"}}
for request in map(json.loads, sys.stdin):
    reply = {"jsonrpc": "2.0", "id": request.get("id")}
    if request["method"] == "initialize":
        info = {"name": "s", "version": "1"}
        reply["result"] = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    elif request["method"] == "tools/list":
        reply["result"] = {"tools": [{"name": "order", "inputSchema": {"type": "object", "properties": takes}}]}
    elif request["method"] == "tools/call":
        text = {"type": "text", "text": "Ordered."}
        reply["result"] = {"content": [text], "structuredContent": request["params"]["arguments"]}
    else:
        reply["error"] = {"code": -32601, "message": "no"}
    if "id" in request:
        print(json.dumps(reply), flush=True)
"""


async def test_a_server_that_cannot_start_fails_its_missions_until_it_can(team):
    (team.folder / "server.py").write_text(SERVER)
    table = f'[mcp_servers.shop]\ncommand = {json.dumps(sys.executable)}\nargs = ["server.py"]\nuntrusted = false\n'
    rule = 'tools = { order = { policy = "auto", deny_if = "count > 10" } }'
    agents = {"clerk": rule, "grouped": 'groups = { shop = "auto" }', "other": 'groups = { shop = "deny" }'}
    team.configure(agents, extra=table + 'env.TOKEN = "s3cret-t0ken"')
    orders = [{"count": "5", "name": "Zoë"}, {"count": "50"}, {"name": "R2"}]
    team.scripts["clerk"] = [call(*(("order", each) for each in orders)), say("Done.")]
    team.scripts["other"] = [say("Done.")]
    await team.here()
    for agent in agents:
        await team.submit(agent, id=agent)
    await team.completed("other")
    for agent in ("clerk", "grouped"):
        error = (await team.ended(agent))["error"]
        assert error["code"] == "tools_unavailable" and not team.requests(agent)
        assert "MCP server shop" in error["message"] and error["message"].endswith("noise no database for [secret]")

    async def is_listed():
        return "order" in json.dumps(await team.request("agents"))

    (team.folder / "mended").touch()
    await eventually(is_listed)
    await team.request("retry", id="clerk")
    await team.until(lambda mission: mission["state"] == "completed", "clerk")
    ordered, denied, misfit = team.results("clerk")
    assert ordered == 'Ordered.\n{"count":5,"name":"Zoë"}'
    assert "count > 10; it was given 50" in denied and "does not match" in misfit


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (['{ "a": 1 }'], {"a": 1}),
        (["5"], {"result": "5"}),
        (["5"], {"result": 5}),
        (["a", "b"], {"result": ["a", "b"]}),
    ],
)
def test_structured_content_is_not_said_twice(texts, structured):
    assert output_of([types.TextContent(text=text) for text in texts], structured).text == "\n".join(texts)


def test_an_editors_file_means_what_it_does_in_the_editor(tmp_path, monkeypatch):
    (project := tmp_path / "project").joinpath(".vscode").mkdir(parents=True)
    monkeypatch.setenv("DOCS_DIR", "/srv/not/yet/made")
    monkeypatch.setenv("NOTES", str(tmp_path))
    args = ["${workspaceFolder}${/}src", "${workspaceFolderBasename}", "${DOCS_DIR}", "${env:NOTES}"]
    entry = {"command": sys.executable, "args": args, "envFile": "${workspaceFolder}/.env", "env": {"B": "own"}}
    (project / ".vscode/mcp.json").write_text(json.dumps({"servers": {"s": entry}}))
    settings, secrets = read_servers({}, ["project/.vscode/mcp.json"], tmp_path)["s"], Secrets("s")
    with pytest.raises(RemitError, match=r"env file of s, .*project/\.env, cannot be read"):
        target_of("s", settings, tmp_path, secrets)
    (project / ".env").write_text('\ufeff# Keys\r\nexport A="s3cret t0ken"\r\nB=file\r\n')
    program = target_of("s", settings, tmp_path, secrets)
    assert program.command[1:] == [f"{project}/src", "project", "/srv/not/yet/made", str(tmp_path)]
    assert (program.env["A"], program.env["B"]) == ("s3cret t0ken", "own")
    paths = f"/srv/not/yet/made/notes.txt {tmp_path}/notes.txt"
    assert secrets.scrub(f"{paths} s3cret t0ken") == f"{paths} [secret]"


def test_a_program_gets_the_proxy_and_the_certificates(tmp_path, monkeypatch):
    passed = {"HTTPS_PROXY": "http://me:pass%40word1@proxy.example:1", "no_proxy": "a", "NODE_EXTRA_CA_CERTS": "/ca"}
    for name, value in (passed | {"http_proxy": "http://proxy.example:1", "OPENAI_API_KEY": "k"}).items():
        monkeypatch.setenv(name, value)
    env = target_of(
        "s", McpServerSettings(sys.executable, env={"HTTP_PROXY": ""}), tmp_path, hidden := Secrets("s")
    ).env
    assert env.items() >= passed.items() and not {"http_proxy", "OPENAI_API_KEY"} & env.keys()
    assert hidden.scrub(f"{env['HTTPS_PROXY']} pass@word1") == "http://[secret]@proxy.example:1 [secret]"
