from support.answers import answer_open

FLOW = """
from typing import Literal

@dataclass
class Letter:
    verdict: Replace[str] = ""
    post: Replace[Literal["air", "sea"]] = "sea"

flow = Workflow(Letter)
flow.decision("review", "Send it?", choices=["send", "again"], into="verdict")
flow.decision("route", "How?", into="post")
flow.edge(START, ["review", "route"])
flow.edge(["review", "route"], END)
"""


async def test_an_answer_that_is_none_of_the_choices_is_refused_with_them(team, flows):
    flows(FLOW, {"flow": ""})
    await team.here()
    await team.submit("flow")
    await team.waiting()
    code, _, errors = await team.remit("answer", "m", "maybe", "--question", "t1.q1")
    assert code == 1 and "'send' or 'again'" in errors
    for text in ("'Send'", "send."):
        assert "id" in await team.request("answer", id="m", question="t1.q1", text=text)
    assert (await answer_open(team, "rail"))["error"]["message"] == "answer 'air' or 'sea'"
    await answer_open(team, "AIR")
    assert (await team.completed())["result"]["data"] == {"verdict": "send", "post": "air"}
    assert len(await team.events("question_asked")) == 2
