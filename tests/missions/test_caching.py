"""What keeps a bill low and within its limit: prompts that begin the same, and thinking that is counted."""

from itertools import pairwise

from support.claude_service import ClaudeService
from support.model_server import call, say

from remit.actors.decisions.shortening import fitted_in_stages
from remit.events.types import HistoryRecalled
from remit.events.values import Recalled

TOOLS = """
@tool(effect="read")
def look(n: int) -> str:
    "Look."
    return "seen " * 600
"""


async def on_claude(team, model=""):
    config = team.configure({"a": 'tools = { look = "auto" }'}, TOOLS, model=model)
    config.write_text(config.read_text().replace('"openai"', '"anthropic"').replace("tokens = 100", "tokens = 3100"))
    team.model.respond = service = ClaudeService(
        lambda body: call(("look", {"n": len(service.usages)})) if len(service.usages) < 11 else say("Done."), 3000
    )
    await team.here()
    return service


async def test_each_request_of_a_conversation_begins_with_the_one_before(team):
    team.configure({"a": 'tools = { look = "auto" }'}, TOOLS)
    team.scripts["a"] = [call(("look", {"n": 1})), say("Done.")] * 3
    await team.here()
    for turn in "xyz":
        await team.submit("a", id=turn, conversation="c")
        await team.completed(turn)
    assert len(team.model.requests) == 6
    for before, after in pairwise(team.model.requests):
        assert after | {"messages": after["messages"][: len(before["messages"])]} == before


def test_a_conversation_past_its_room_is_shortened_only_now_and_then():
    turns = tuple(Recalled(f"m{n}", "t", 1, 1000) for n in range(60))
    given = [fitted_in_stages(HistoryRecalled(turns[:n]), 20_000).tasks for n in range(1, 61)]
    assert all(sum(each.tokens for each in tasks) <= 20_000 for tasks in given)
    assert 0 < sum(after[:-1] != before for before, after in pairwise(given)) <= 6


async def test_replayed_thinking_is_reserved_for(team):
    service = await on_claude(team)
    await team.submit("a", limits={"tokens": 100_000})
    await team.ended()
    assert 60_000 < sum(sum(usage.values()) for usage in service.usages) <= 100_000


async def test_shortened_history_is_never_refused_and_thinking_goes_on(team):
    service = await on_claude(team, "context_window = 24000")
    await team.submit("a")
    await team.completed()
    shortened = [body for body in team.model.requests if "left out" in str(body["messages"][0])]
    assert service.refused == [] and any("signature" in str(body) for body in shortened)
