"""What waits for a person stays held, and they are told what they decide."""

from support.answers import answer_open
from support.model_server import call, say, to

TOOLS = """
from remit import Check, Verdict, guardrail

@guardrail("after_model")
def review(check: Check):
    return Verdict.ask("it names a salary") if "salary" in check.text else None

@tool(timeout_seconds=0.2)
def pay(amount: int) -> str:
    "Pay."
    record("pay", amount)
    block_until("end")
    return "paid"
"""
LEAD = 'delegates = { clerk = "auto" }'


async def test_a_held_reply_does_not_reach_the_parent_as_last_words(team):
    team.configure({"lead": LEAD, "clerk": 'guardrails = ["review"]'}, TOOLS)
    team.scripts["lead"] = [call(to("clerk")), say("Done.")]
    team.scripts["clerk"] = [say("The salary is 90,000.")]
    await team.here()
    await team.submit("lead")
    await team.waiting()
    await team.request("cancel", id="m", task="t1-1")
    await team.completed()
    (result,) = team.results("lead")
    assert "canceled" in result
    assert "90,000" not in result


async def test_a_model_cannot_make_a_delegate_wait_in_a_mission_that_fails_on_budget(team):
    team.configure({"lead": LEAD, "clerk": ""}, TOOLS)
    limits = {"tokens": 1, "on_budget": "wait"}
    team.scripts["lead"] = [call(to("clerk", limits=limits)), say("Done.")]
    await team.here()
    await team.submit("lead")
    mission = await team.until(lambda mission: mission["state"] in ("completed", "input_required"))
    assert mission["state"] == "completed"
    assert "budget_exhausted" in team.results("lead")[0]


async def propose_a_repeat(team):
    rule = 'tools.pay = { policy = "propose", approvers = ["cy"], owner_approves = false }'
    team.configure({"clerk": rule}, TOOLS, '[users.me]\nagents = ["*"]\ntools = ["*"]\n[users.cy]')
    team.scripts["clerk"] = [call(("pay", {"amount": 900})), say("Done.")]
    await team.here()
    await team.submit("clerk")
    await team.waiting()
    await team.request("approve", "cy", id="m", owner="me", proposal="t1.p1")
    await team.until(lambda mission: mission["questions"])
    await answer_open(team, "run again")
    await team.until(lambda mission: any(proposal["id"] == "t1.p2" for proposal in mission["proposals"]))


async def test_a_late_result_voids_the_proposal_to_run_the_call_again(team):
    await propose_a_repeat(team)
    team.open_gate("end")
    assert [proposal["state"] for proposal in (await team.completed())["proposals"]] == ["approved", "voided"]
    assert team.results("clerk") == ["paid"]


async def test_an_approver_is_told_that_a_call_may_have_run_before(team):
    await propose_a_repeat(team)
    (item,) = (await team.request("inbox", "cy"))["items"]
    assert "may have taken effect" in item["reason"]
    await team.request("reject", "cy", id="m", owner="me", proposal="t1.p2")
    await team.completed()
    assert "an earlier attempt may have taken effect" in team.results("clerk")[0]
    assert team.ledger == [["pay", 900]]
