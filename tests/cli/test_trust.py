import csv
import io
import json

import pytest

from remit.cli.history.formats import csv_cell

PROMPT = "(Ctrl-C decides later): "
TOOLS = """
from remit import Verdict, guardrail, tool

@tool
def pay(to: str) -> str:
    "Pay."
    if to == "nobody":
        raise ValueError("there is no such account")
    return "paid"

@guardrail("after_model")
def careful(check):
    return Verdict.ask("it mentions money")
"""
CONFIG = """
tools = ["tools.py"]
[models.pays]
provider = "script"
replies = [{ calls = [{ tool = "pay", arguments = { to = "ada" } }, { tool = "pay", arguments = { to = "nobody" } }] }, { text = "Paid." }]
[models.talks]
provider = "script"
replies = [{ text = "Hello." }]
[agents.payer]
model = "pays"
responsible = "Finance"
tools = { pay = { policy = "propose", approvers = ["cy"], owner_approves = false } }
skills = { settle = { description = "Pays suppliers" } }
[agents.talker]
model = "talks"
[agents.guarded]
model = "talks"
guardrails = ["careful"]
[users.me]
agents = ["*"]
tools = ["*"]
funds = ["me"]
[users.cy]
name = "=cmd|calc"
"""  # noqa: E501


@pytest.fixture
def office(folder, nats_server, monkeypatch):
    monkeypatch.setenv("NATS_URL", nats_server.url)
    folder.write("tools.py", TOOLS)
    folder.write("remit.toml", CONFIG)
    folder.start("up", "--http", "127.0.0.1:0").expect("Remit is up")
    return folder


def test_someone_else_approves_and_the_record_shows_it(office):
    run = office.start("run", "--skill", "settle", "Pay them", "--id", "m", terminal=True)
    run.expect("waiting for a decision on t1.p2 by cy")
    as_cy = {"env": {"REMIT_USER": "cy"}}
    assert "remit approve m t1.p2 --owner me" in office.run("inbox", **as_cy).stdout
    assert "did you mean `remit approve m t1.p2 --owner me`" in office.fails("approve", "p2", **as_cy)
    shown = office.run("show", "m", "--owner", "me", **as_cy).stdout
    assert "wants to call pay" in shown and "Pay them" not in shown
    assert "never the mission's owner" in office.fails("approve", "m", "--all")
    assert office.run("approve", "m", "--all", "--owner", "me", **as_cy).stdout.count("Approved t1.p") == 2
    assert run.expect("there is no such account").expect("Paid.").finish() == 0
    assert PROMPT not in run.text

    assert "already existed" in office.run("run", "--skill", "settle", "Pay them", "--id", "m").stderr
    assert "already a mission m, with another agent" in office.fails("run", "talker", "Hi", "--id", "m")
    assert "had already ended as completed" in office.run("cancel", "m").stdout
    why = office.run("why", "m").stdout
    assert why.count("user:cy  approved") == 2 and "1 error" in why
    exported = office.run("audit", "--actor", "user:cy", "--format", "CSV").stdout
    rows = list(csv.DictReader(io.StringIO(exported.removeprefix("\ufeff"))))
    assert [(row["type"], row["actor_name"]) for row in rows] == [("proposal_decided", "'=cmd|calc")] * 2
    events = [json.loads(line) for line in office.run("log", "m", "--format", "jsonl").stdout.splitlines()]
    assert [event["actor"]["name"] for event in events if event["type"] == "proposal_decided"] == ["=cmd|calc"] * 2
    assert office.run("usage", "--by", "User, agent").stdout.splitlines()[1].split()[:3] == ["me", "payer", "2"]
    entry = office.run("agents", "payer").stdout
    assert all(text in entry for text in ("Finance", "Pays suppliers", "WORKER"))


def test_budgets_and_guardrails_are_decided_in_place_or_by_command(office):
    run = office.start("run", "guarded", "Hi", "--tokens", "10", "--on-budget", "wait", terminal=True)
    run.expect("Out of budget").expect(PROMPT).type("t\n").expect("Add tokens: ").type("lots\n")
    run.expect("'lots'").expect(PROMPT).type("t\n").expect("Add tokens: ").type("50000\n")
    run.expect("Held by a guardrail").expect("it mentions money")
    run.expect("The held text:").expect("Hello.").expect(PROMPT).type("a\n")
    assert run.expect("Hello.").finish() == 0

    waits = office.run("run", "talker", "Hi", "--id", "w", "--tokens", "10", "--on-budget", "wait", status=1)
    assert "remit top-up w --tokens N" in waits.stderr
    office.run("top-up", "w", "--tokens", "50000")
    assert "budget_exhausted" in office.run("run", "talker", "Hi", "--id", "f", "--tokens", "10", status=1).stderr
    office.run("retry", "f", "--tokens", "50000")
    assert [office.run("follow", id).stdout for id in "wf"] == ["Hello.\n"] * 2

    assert "is read-only, and pay changes things" in office.run("run", "payer", "Pay", "--read-only").stderr
    assert "not a number" in office.fails("run", "talker", "Hi", "--cost", "nan", status=2)


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("\uff1d1", "'\uff1d1"),
        ("\t=1\r\n=2", "\\t=1\\n=2"),
        ('a;=1;"+2', "a;'=1;'\"+2"),
        ("t1-1 = é", "t1-1 = é"),
    ],
)
def test_a_cell_is_never_a_formula(text, safe):
    assert csv_cell(text) == safe
