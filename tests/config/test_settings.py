from pathlib import Path

import pytest

from remit.actors.decisions.agent import assemble
from remit.base.errors import RemitError
from remit.config.agents import AgentSettings
from remit.config.loading import load_function_tools, load_settings
from remit.config.settings import LimitSettings, WorkerSettings
from remit.llm.script import ScriptModel

LIST_THE_FILE = 'mark it with @tool, and put tools = ["tools.py"] above the first table'
SAMPLE = """\
tools = ["tools.py"]

[models.default]
provider = "ollama"
model = "qwen3"

[models.rehearsal]
provider = "script"
replies = [{ calls = [{ tool = "overdue", arguments = { days = 30 } }] }, { text = "Two." }]
fallbacks = ["default"]

[agents.cashflow]
description = "Watches invoices"
instructions = \"\"\"
Be brief.
Be right.\"\"\"
tools = { overdue = "auto" }
delegates = { elsewhere = "propose" }

[limits]
hops = 0
"""
AGENT = "[agents.cashflow]"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tools.py").write_text("from remit import tool\n@tool\ndef overdue(days: int): ...\n")

    def write_and_load(text):
        Path("remit.toml").write_bytes(text.encode())
        return load_settings(Path("remit.toml"))

    return write_and_load


def test_a_file_is_read_with_its_defaults(load):
    settings = load(SAMPLE)
    assert settings.agents == {
        "cashflow": AgentSettings(
            "Watches invoices", "Be brief.\nBe right.", tools={"overdue": "auto"}, delegates={"elsewhere": "propose"}
        )
    }
    assert (settings.limits, settings.worker) == (LimitSettings(0, 50, 25, 200_000), WorkerSettings(10, 10))
    assert settings.models["rehearsal"].replies[0].calls[0].arguments == {"days": 30}
    assert list(load_function_tools(settings)) == ["overdue"]


def test_a_file_as_people_save_it_reads_the_same(load):
    typed = SAMPLE.replace('"auto"', '" Auto "').replace('"ollama"', '"Ollama"').replace("hops = 0", 'hops = "0"')
    assert load("\ufeff" + typed.replace("\n", "\r\n")) == load(SAMPLE)


def test_reading_settings_runs_no_tool_file(load):
    Path("tools.py").write_text("raise SystemExit('ran')")
    settings = load(SAMPLE)
    with pytest.raises(RemitError, match="SystemExit: ran"):
        load_function_tools(settings)


def test_a_schema_is_a_table_or_a_file_beside_the_configuration(load):
    Path("team").mkdir()
    Path("team/answer.json").write_text('{"type": "object"}', encoding="utf-8-sig")
    keys = 'input_schema = { type = "array" }\noutput_schema = "answer.json"'
    Path("team/remit.toml").write_text(SAMPLE.replace(AGENT, f"{AGENT}\n{keys}"))
    agent = load_settings(Path("team/remit.toml")).agents["cashflow"]
    assert (agent.input_schema, agent.output_schema) == ({"type": "array"}, {"type": "object"})


@pytest.mark.parametrize(
    ("right", "wrong", "problem"),
    [
        ("[limits]", "[limit]", "limit: unknown key; did you mean 'limits'?"),
        ("instructions", "instruction", "agents.cashflow.instruction: unknown key; did you mean 'instructions'?"),
        ("{ text =", "{ txt =", "models.rehearsal.replies[1].txt: unknown key; did you mean 'text'?"),
        ('tools = ["tools.py"]', 'path = "x"', "path: unknown key"),
        ('"auto"', '"atuo"', "agents.cashflow.tools.overdue: 'atuo' is not allowed; did you mean 'auto'?"),
        ('"ollama"', '"olama"', "models.default.provider: 'olama' is not allowed; did you mean 'ollama'?"),
        ('provider = "ollama"', "", "models.default: missing key 'provider'"),
        ('model = "qwen3"', "", "models.default: 'model' is missing"),
        ('{ overdue = "auto" }', '["overdue"]', "agents.cashflow.tools: each needs a policy (auto, propose or deny)"),
        ('tools = ["tools.py"]', "", f"agents.cashflow.tools.overdue: unknown tool; none was found: {LIST_THE_FILE}"),
        ('{ overdue = "auto" }', '["tools.py"]', "agents.cashflow.tools: the list of tool files goes above the first"),
        ('["tools.py"]', '"tools.py"', "tools: expected a list, got a string"),
        ("hops = 0", "hops = -1", "limits.hops: expected an integer >= 0 (given: -1)"),
        ("hops = 0", "hops = true", "limits.hops: expected an integer, got bool"),
        ("hops = 0", "[worker]\nlease_seconds = 0.1", "worker.lease_seconds: expected a number >= 0.5"),
        ("hops = 0", "hops = ", "not valid TOML: Invalid value (at line 21, column 8)"),
        (
            "hops = 0",
            "hops = \u201c1\u201d",
            "not valid TOML: Invalid value (at line 21, column 8); a value needs",
        ),
        (AGENT, '[agents."cash.flow"]', "agents.'cash.flow': a name is 1 to 64"),
        ("elsewhere", '">"', "agents.cashflow.delegates.'>': a name is 1 to 64"),
        (AGENT, f'{AGENT}\nmodel = "defualt"', "agents.cashflow.model: there is no model 'defualt'; did you mean 'de"),
        ('["default"]', '["defaults"]', "models.rehearsal.fallbacks: there is no model 'defaults'; did you mean"),
        ('["default"]', '["rehearsal"]', "models.rehearsal.fallbacks: they form a cycle: rehearsal -> rehearsal"),
        (AGENT, f'{AGENT}\ninput_schema = "a.json"', "agents.cashflow.input_schema: there is no file 'a.json'"),
        (AGENT, f'{AGENT}\ninput_schema = "tools.py"', "agents.cashflow.input_schema: name a class in the file"),
        (AGENT, f'{AGENT}\ninput_schema = "tools.py:In"', "agents.cashflow.input_schema: tools.py has no class"),
        (AGENT, f"{AGENT}\noutput_schema.type = 1", "agents.cashflow.output_schema: not a valid JSON Schema"),
        ("{ overdue =", "{ overdu =", "agents.cashflow.tools.overdu: unknown tool; did you mean 'overdue'?"),
        ("{ overdue =", "{ ask =", "agents.cashflow.tools.ask: remove this"),
        ("tools.py", "tool.py", "tools: there is no Python file 'tool.py'"),
    ],
)
def test_a_mistake_names_file_key_and_way_out(load, right, wrong, problem):
    with pytest.raises(RemitError) as caught:
        load_function_tools(load(SAMPLE.replace(right, wrong)))
    assert caught.value.code == "config"
    assert caught.value.message.startswith(f"remit.toml: {problem}")


def test_an_unreadable_file_says_why(tmp_path):
    path = tmp_path / "remit.toml"
    with pytest.raises(RemitError, match="`remit init` writes one"):
        load_settings(path)
    path.write_text(SAMPLE, encoding="utf-16")
    with pytest.raises(RemitError, match="save it as UTF-8"):
        load_settings(path)
    with pytest.raises(RemitError, match="cannot be read"):
        load_settings(tmp_path)


def test_a_function_without_the_decorator_is_pointed_out(load):
    Path("plain.py").write_text("def overdue(days: int): ...")
    with pytest.raises(RemitError, match="unknown tool; the function overdue needs the decorator @tool above it"):
        load_function_tools(load(SAMPLE.replace("tools.py", "plain.py")))


def test_other_replies_make_another_version_of_the_agent(load):
    def version(text):
        settings = load(text.replace(AGENT, f'{AGENT}\nmodel = "rehearsal"'))
        model = ScriptModel("rehearsal", settings.models["rehearsal"])
        return assemble("cashflow", settings, load_function_tools(settings), (), model).card.version

    assert version(SAMPLE) == version(SAMPLE.replace("days = 30", "days=30"))
    assert version(SAMPLE) != version(SAMPLE.replace("Two.", "Three."))
