"""Classes as an agent's schemas, and Pydantic in rules, edits and workflows."""

import os

from support.model_server import call, say

MODELS = """
import os
from dataclasses import dataclass
from typing import Annotated, TypedDict
from pydantic import BaseModel, Field, model_validator
from remit import END, START, Extend, Replace, Workflow

class Invoice(BaseModel):
    net: int = Field(ge=0)
    gross: int
    currency: str = "EUR"
    checked_by: int = Field(default_factory=os.getpid)

    @model_validator(mode="after")
    def adds_up(self):
        if self.gross < self.net:
            raise ValueError("gross is below net")
        return self

@dataclass
class Span:
    first: int
    last: int

    def __post_init__(self):
        if self.last < self.first:
            raise ValueError("it ends before it starts")

class Count(TypedDict):
    n: int

class Pile(BaseModel):
    invoices: Extend[list[Invoice]] = []
    total: Replace[int] = Field(0, le=100)

def add(state):
    return {"total": sum(each.gross for each in state.invoices), "invoices": [Invoice(net=0, gross=0)]}

flow = Workflow(Pile)
flow.node(add, effect="read")
flow.edge(START, "add")
flow.edge("add", END)
"""
TOOLS = """
from pydantic import Field

@tool
def pay(euros: int = Field(60, le=100)) -> str:
    "Pay."
    record(euros)
    return "paid"
"""
READER = """
input_schema = "models.py:Span"
output_schema = "models.py:Invoice"
skills.count.output_schema = "models.py:Count"
"""


async def test_classes_and_fields_count_in_missions(team):
    (team.folder / "models.py").write_text(MODELS)
    payer = 'tools.pay.propose_if = "euros > 50"'
    team.configure({"reader": READER, "payer": payer, "flow": 'workflow = "models.py:flow"'}, TOOLS)
    team.scripts["reader"] = [say('{"net": 5, "gross": 4}'), say('{"net": 5, "gross": 6}')]
    await team.here()
    span = {"first": 1, "last": 2}
    await team.submit("reader", inputs=span)
    data = (await team.completed())["result"]["data"]
    assert data.pop("checked_by") != os.getpid() and data == {"net": 5, "gross": 6, "currency": "EUR"}
    assert "gross is below net" in team.requests("reader")[1]["messages"][-1]["content"]

    await team.submit("reader", id="backwards", inputs={"first": 2, "last": 1})
    mission = await team.ended("backwards")
    assert mission["state"] == "rejected" and "ends before it starts" in mission["error"]["message"]
    team.scripts["reader"] = [say('{"n": 3}')]
    await team.submit("reader", id="skill", skill="count", inputs=span)
    assert (await team.completed("skill"))["result"]["data"] == {"n": 3}

    team.scripts["payer"] = [call(("pay", {})), say("Done.")]
    await team.submit("payer", id="pay")
    await team.waiting("pay")
    await team.request("approve", id="pay", proposal="t1.p1", arguments={"euros": 5000})
    await team.completed("pay")
    assert team.ledger == [] and "less than or equal to 100" in team.results("payer")[0]

    for id, gross in (("fits", 7), ("over", 101)):
        await team.submit("flow", id=id, inputs={"invoices": [{"net": 1, "gross": gross}]})
    assert (await team.completed("fits"))["result"]["data"]["total"] == 7
    assert (await team.ended("over"))["error"]["code"] == "bad_state"
