from support.model_server import call, say, to

TOOLS = '''
@tool(effect="read")
def look(size: int) -> str:
    """Look."""
    return "x" * size
'''
PRICES = "input_price = 1000\noutput_price = 2000\ncache_write_price = 1250"


async def test_costs_are_reported_by_step_and_by_mission(team):
    team.configure({"a": 'tools.look = "auto"\ndelegates = { b = "auto" }', "b": ""}, TOOLS, model=PRICES, lease=10)
    looks = [("look", {"size": size}) for size in (30, 900, 3, 300)]
    team.scripts = {"a": [call(*looks, usage=(300, 100)), call(to("b")), say("Done.")], "b": [say("Done.")]}
    await team.here()
    for agent, id in ("am", "bn"):
        await team.submit(agent, id=id)
        await team.completed(id)

    asked = (await team.events("model_requested"))[0]
    assert round(asked["cost"] * 10**6) == (asked["reserved"] - 100) * 1250 + 100 * 2000

    assert "steps" not in await team.request("provenance", id="m")
    steps = (await team.request("provenance", id="m", cost=True))["steps"]
    costs = [(each["agent"], each["step"], each["cost"]) for each in steps]
    assert costs == [("a", 1, 0.5), ("a", 2, 0.02), ("a", 3, 0.02), ("b", 1, 0.02)]
    assert [each["call"] for each in steps[0]["largest_results"]] == ["1.2", "1.4", "1.1"]
    assert (await team.request("provenance", id="m", task="t1-1", cost=True))["steps"] == steps[3:]

    first = await team.request("usage", by=["mission"], limit=1)
    rows = first["usage"] + (await team.request("usage", by=["mission"], after=first["next"]))["usage"]
    assert [(row["mission"], row["user"], row["cost"]) for row in rows] == [("m", "me", 0.56), ("n", "me", 0.02)]

    code, printed, _ = await team.remit("why", "m", "--cost")
    assert code == 0
    assert "look (1.2) ~301" in printed
    assert printed.splitlines()[-1].split() == ["total", "330", "0%", "115", "0.56"]
    _, printed, _ = await team.remit("usage", "--by", "mission")
    assert [line.split()[0] for line in printed.splitlines()] == ["MISSION", "m", "n", "total"]
