from support.model_server import ModelServer, fail, say

from remit.cli.develop import check
from remit.config.loading import load_settings

CONFIG = """
tools = ["tools.py"]
[models.default]
provider = "openai"
model = "first"
base_url = "URL"
fallbacks = ["spare"]
[models.spare]
provider = "openai"
model = "second"
base_url = "URL"
[agents.clerk]
instructions = "Add up."
tools = { tag = "auto" }
delegates = { plain = "auto" }
output_schema = { type = "object", properties = { total = { type = "number" } }, required = ["total"] }
[agents.plain]
instructions = "Talk."
"""
TOOLS = '''
from remit import tool

@tool(effect="read")
def tag(tags: list) -> str:
    """Tag it."""
    raise AssertionError
'''


async def test_check_finds_the_fallback_that_refuses_an_agents_tools(tmp_path, monkeypatch):
    def respond(body):
        return fail(400, "no such function") if body["model"] == "second" and "Tag it" in str(body) else say("OK")

    class Invocation:
        def settings(self, required):
            return load_settings(tmp_path / "remit.toml")

    monkeypatch.setenv("REMIT_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(check, "find_server", lambda _: None)
    async with ModelServer(respond) as server:
        (tmp_path / "remit.toml").write_text(CONFIG.replace("URL", server.base_url))
        (tmp_path / "tools.py").write_text(TOOLS)
        rows = {each["name"]: each for each in await check._run_all(Invocation())}
    assert rows["configuration"]["ok"], rows
    assert all(rows[name]["ok"] for name in ("model default", "model spare", "agents", "agent plain")), rows
    assert not rows["agent clerk"]["ok"] and "'spare'" in rows["agent clerk"]["detail"]
    sent = server.requests[2]
    assert {"tag", "delegate"} <= {each["function"]["name"] for each in sent["tools"]} and "total" in str(sent)
