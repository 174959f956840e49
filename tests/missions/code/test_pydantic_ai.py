import pytest
from support.answers import answer_open
from support.code_agent import RefundAgent, install
from support.model_server import call, say

from remit import RemitError


class TestRefundAgent(RefundAgent):
    file = "with_pydantic_ai.py"


SOURCE = """
from ledger import record
from pydantic_ai import Agent, CallDeferred
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.native_tools import WebSearchTool

agent, inner = Agent("openai:gpt-5", system_prompt="support"), Agent("openai:gpt-5")
searcher = Agent("openai:gpt-5", capabilities=[NativeTool(WebSearchTool())])

@agent.tool_plain(requires_approval=True)
def wire(amount: int) -> str:
    record(amount)
    return "sent"

@agent.tool_plain
def clarify(question: str) -> str:
    raise CallDeferred(kind="question")

@agent.tool_plain
async def nested() -> str:
    return (await inner.run("Hello.")).output
"""
TABLE = 'code = "agent_code.py:agent"\ndefault_policy = "auto"'


async def test_its_own_approvals_questions_follow_ups_and_nested_agents(team):
    install(team, SOURCE, TABLE)
    script = [call(("wire", {"amount": 7})), call(("clarify", {"question": "More?"})), say("Sent.")]
    team.scripts["support"] = script
    await team.here()
    await team.submit("support", conversation="c")
    (proposal,) = (await team.waiting())["proposals"]
    assert team.ledger == []
    await team.request("approve", id="m", proposal=proposal["id"])
    await team.until(lambda mission: mission["questions"])
    await answer_open(team, "No.")
    await team.completed()
    assert (team.ledger, team.results("support")) == ([[7]], ["sent", "No."])

    script[1] = call(("nested", {}))
    await team.submit("support", "Again.", id="next", conversation="c")
    error = (await team.ended("next"))["error"]
    assert error["code"] == "ungoverned" and "the tool nested asks a model" in error["message"]
    assert [each["content"] for each in team.model.requests[-1]["messages"][1:]] == ["Go.", "Sent.", "Again."]


async def test_a_hosted_tool_is_refused_by_name(team):
    install(team, SOURCE, 'code = "agent_code.py:searcher"')
    with pytest.raises(RemitError, match="agents.support.code: Remit cannot govern WebSearchTool"):
        await team.here(serve=False)
