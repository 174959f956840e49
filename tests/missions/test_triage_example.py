"""The conversation in the README of examples/triage."""

import shutil
from pathlib import Path

from support.model_server import call, say

EXAMPLE = Path(__file__).parents[2] / "examples/triage"


def to(agent):
    return call(("handoff", {"agent": agent}))


async def test_a_customer_is_handed_back_and_forth(team):
    shutil.copy(EXAMPLE / "shop.py", team.folder)
    model = f'provider = "openai"\nbase_url = "{team.model.base_url}"'
    team.config.write_text((EXAMPLE / "remit.toml").read_text().replace('provider = "ollama"', model))

    def script(*replies):
        left = iter(replies)
        return lambda request: next(left) or say(request["messages"][-1]["content"])

    team.scripts = {  # By the first word of the instructions. None repeats the tool's result.
        "Triage": script(to("orders"), to("faq"), to("orders")),
        "Answer": script(call(("policy", {"topic": "returns"})), None, to("triage")),
        "Help": script(
            call(("find_order", {"number": "B-1042"})),
            None,
            to("triage"),
            call(("redirect", {"address": "5 Mill Lane, Leeds"})),
            None,
        ),
    }
    await team.here()
    told = []
    for id, text in {"1": "Where is order B-1042?", "2": "Can I return it?", "3": "Send it to Leeds."}.items():
        await team.submit("triage", text, id, conversation="c")
        if id == "3":
            await team.waiting(id)
            await team.request("approve", id=id, proposal="t1-1-1-1.p1")
        mission = await team.completed(id)
        told.append((" ".join(task["agent"] for task in mission["tasks"][1:]), mission["result"]["text"]))
    assert told == [
        ("orders", "a touring bicycle, due on Friday"),
        ("orders triage faq", "Unused goods can be returned within 30 days."),
        ("faq triage orders", "Order B-1042 now goes to 5 Mill Lane, Leeds."),
    ]
