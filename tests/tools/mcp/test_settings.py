"""Tables, other programs' files, and answers as people type them."""

import json

import pytest
from mcp import types

from remit.base.errors import RemitError
from remit.config.loading import load_settings
from remit.tools.mcp.forms import fill_in
from remit.tools.mcp.settings import McpServerSettings
from remit.tools.mcp.tools import McpToolBuilder
from remit.tools.secrets import Secrets

FILE = """{
  // An editor's comment.
  "servers": {
    "my files": {"type": "stdio", "command": " npx ", "args": ["-p", 80, "a//b,]"], "env": {"A": "1", "B": true},
                 "autoApprove": ["x"], "trust_hints": true,},
    "web": {"type": "Streamable-HTTP", "url": "https://example.com/mcp"},
    "off": {"command": "x", "disabled": true},
    "old": {"type": "sse", "url": "https://example.com/sse"}
  }
}"""


def load(folder, file, tables="", encoding="utf-8"):
    (folder / "mcp.json").write_bytes(file.replace("\n", "\r\n").encode(encoding))
    (folder / "remit.toml").write_text(f'mcp_files = ["mcp.json"]\n{tables}')
    return load_settings(folder / "remit.toml").mcp_servers


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_table_adds_to_the_entry_of_a_file(tmp_path, encoding):
    tables = "[mcp_servers]\nold.disabled = true\noff.prefix = 'o'\nmy_files = { prefix = 'f_', env.A = '2' }"
    assert load(tmp_path, FILE, tables, encoding) == {
        "my_files": McpServerSettings("npx", ("-p", "80", "a//b,]"), {"A": "2", "B": "true"}, prefix="f_"),
        "web": McpServerSettings(url="https://example.com/mcp"),
    }


@pytest.mark.parametrize(
    ("file", "tables", "message"),
    [
        (FILE, "", "old.type: only stdio and streamable HTTP .* mcp_servers.old.disabled = true"),
        ("{", "", r"mcp_files\[0\]: mcp.json: it is not valid JSON"),
        ("[]", "", "no object 'mcpServers'"),
        ('{"mcpServers": {"a": 1}}', "", "a: expected an object"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-v"}}}', "", "a.args: expected a list"),
        ('{"mcpServers": {}}', "[mcp_servers.typo]\nprefix = 'a'", "typo: give either 'command' or 'url'"),
        ('{"mcpServers": {"a": {"command": "x"}}}', "[mcp_servers.a]\nheaders.A = 'b'", "goes with 'url'"),
    ],
)
def test_a_mistake_names_its_place(tmp_path, file, tables, message):
    with pytest.raises(RemitError, match=message):
        load(tmp_path, file, tables)


FIELDS = {
    "size": {"type": "string", "oneOf": [{"const": "l", "title": "Large"}, {"const": "s", "title": "Small"}]},
    "gift": {"type": "boolean", "default": False},
    "tags": {"type": "array", "items": {"type": "string", "enum": ["red", "blue"]}},
}


@pytest.mark.parametrize(
    ("fields", "answers", "content"),
    [
        (FIELDS, ["large", "hue: red", " Size : LARGE\r\ntags: Red, blue"], {"size": "l", "tags": ["red", "blue"]}),
        (FIELDS, ["gift: yes", json.dumps({"size": "s", "gift": True})], {"size": "s", "gift": True}),
        ({"size": {"type": "string"}}, ["", "\ufeff 42 "], {"size": "42"}),
        ({}, ["perhaps", "Yes!"], {}),
        ({}, ["no"], None),
    ],
)
async def test_a_form_is_asked_until_the_answer_fits(fields, answers, content):
    left = list(answers)

    async def ask(text, form):
        assert "Which one?" in text and all(name in text for name in fields)
        return left.pop(0)

    schema = {"type": "object", "properties": fields, "required": list(fields)[:1]}
    result = await fill_in("shop", types.ElicitRequestFormParams(message="Which one?", requested_schema=schema), ask)
    assert not left
    assert result.action == ("decline" if content is None else "accept")
    assert result.content == ({"gift": False} | content if "gift" in fields else content)


def offered(settings, **hints):
    listed = [
        types.Tool(name=name, input_schema={"type": "object"}, annotations=types.ToolAnnotations(open_world_hint=hint))
        for name, hint in hints.items()
    ]
    return McpToolBuilder("s", settings, Secrets("s"), None).tools(listed, has_resources=False)[0]


@pytest.mark.parametrize(
    ("settings", "trusted"),
    [
        (McpServerSettings("x"), ["clock"]),
        (McpServerSettings(url="https://example.com"), []),
        (McpServerSettings("x", untrusted=False), ["clock", "fetch", "mail"]),
    ],
)
def test_a_tool_is_trusted_only_on_somebodys_word(settings, trusted):
    assert [t.name for t in offered(settings, clock=False, fetch=True, mail=None) if not t.untrusted] == trusted


@pytest.mark.parametrize("keys", [{"disabledTools": ["wipe"]}, {"excludeTools": ["wipe"]}, {"includeTools": ["look"]}])
def test_a_tool_that_the_file_turns_off_is_not_offered(tmp_path, keys):
    file = json.dumps({"mcpServers": {"a": {"command": "x", **keys}}})
    settings = load(tmp_path, file, "[mcp_servers.a]\nprefix = 'a_'")["a"]
    assert [tool.name for tool in offered(settings, look=None, wipe=None)] == ["a_look"]
