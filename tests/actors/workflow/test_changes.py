from support.answers import answer_open

WAITS = """
flow = Workflow(State)
flow.node(lambda state: {"notes": ["first"]}, name="first")
flow.decision("review", "Go on?", into="notes")
flow.node(lambda state: {"notes": ["last"]}, name="last")
flow.node(lambda state: {"notes": ["extra"]}, name="extra")
flow.edge(START, "first", "review", "last", "extra", END)
"""
GROWN = """
@dataclass
class State(State):
    more: Extend[list[int]] = field(default_factory=lambda: [1])
"""
RETYPED = "@dataclass\nclass State(State):\n    count: Replace[str] = ''\n"
CHANGES = {
    "ahead": GROWN + WAITS.replace('"last", "extra"', '"extra", "last"').replace('"notes": ["last"]', '"more": [2]'),
    "behind": WAITS.replace('"review", "last", "extra"', '"extra", "review", "last"'),
    "gone": WAITS.replace('"review"', '"sign"'),
    "retyped": RETYPED + WAITS,
}


async def test_a_run_goes_on_under_a_changed_graph_only_where_that_is_safe(team, flows):
    flows(WAITS, {"flow": ""})
    await team.here(worker=False)
    async with team.worker_here():
        for id in CHANGES:
            await team.submit("flow", id=id)
            await team.waiting(id)
    ended = {}
    for id, source in CHANGES.items():
        flows(source, {"flow": ""})
        async with team.worker_here():
            await answer_open(team, "yes", id)
            ended[id] = await team.ended(id)

    state = ended.pop("ahead")["result"]["data"]
    assert (state["notes"], state["more"]) == (["first", "yes", "extra"], [1, 2])
    assert {mission["error"]["code"] for mission in ended.values()} == {"graph_changed"}
    assert "at node 'review', and the nodes or edges up to there are no longer" in ended["behind"]["error"]["message"]
    assert "it is at node 'review', which is gone" in ended["gone"]["error"]["message"]
    assert "Expected `str`, got `int` - at `$.count`" in ended["retyped"]["error"]["message"]

    flows(WAITS, {"flow": ""})
    async with team.worker_here():
        await team.request("retry", id="gone")
        mission = await team.until(lambda mission: mission["state"] == "completed", "gone")
    assert mission["result"]["data"]["notes"] == ["first", "yes", "last", "extra"]
