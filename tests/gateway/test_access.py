import pytest
from support.answers import answer_open
from support.model_server import call, say, to

from remit.gateway.verbs.binding import HANDLERS

TOOLS = '''
@tool
def pay(invoice: str) -> str:
    """Pay."""
    record(invoice)
    return "paid"

@tool(effect="read")
def report() -> File:
    """Make a file."""
    return File("report.txt", b"figures")
'''
AGENTS = {
    "lead": 'delegates = { payer = "auto", other = "auto" }\ntools = { report = "auto" }',
    "payer": 'tools = { pay = { policy = "propose", approvers = ["role:controller"], owner_approves = false } }\n'
    'guardrails = ["repeated_calls"]\nresponsible = "Finance"\nscopes = ["invoices"]\n'
    '[agents.payer.skills.settle]\ndescription = "Pays suppliers"\ninput_schema = { type = "object" }',
    "other": "",
}
USERS = """
[roles.staff]
agents = ["*"]
tools = ["*"]
scopes = ["todo"]
[roles.controller]
[users.ann]
roles = ["staff"]
[users.bob]
roles = ["staff"]
[users.eve]
agents = ["lead", "other"]
[users.cy]
roles = ["controller"]
[users.aud]
audits = ["*"]
[users.boss]
audits = ["bob"]
funds = ["role:staff"]
"""
ON_A_MISSION = {
    **{verb: {} for verb in ("get", "log", "provenance", "cancel", "retry", "export")},
    **{verb: {"proposal": "t1-1.p1"} for verb in ("approve", "reject")},
    "answer": {"text": "x", "question": "t1-1.q1"},
    "decision": {"item": "t1-1.p1"},
    "top_up": {"tokens": 1},
    "step": {"step": 1},
    "file": {"name": "report.txt"},
    "state": {"at": 1},
    "fork": {"at": 1},
    "compare": {},
    "forks": {},
    "funding": {},
    "undo": {},
}
ON_A_SCHEDULE = {
    "schedule_add": {"agent": "other", "objective": "A secret errand.", "subject": "mail"},
    "schedule_edit": {"objective": "Another errand."},
    **{f"schedule_{verb}": {} for verb in ("get", "pause", "resume", "run", "remove")},
}
IDENTITY = {"v": 1, "user": "ann", "signing": "AAAA", "wrapping": "AAAA"}
ON_OWN_DATA = {
    "exposure": {},
    "upload": {"name": "a.txt", "data": "eA=="},
    "upload_cancel": {"id": "u"},
    "record_list": {"module": "todo"},
    "record_search": {"module": "todo", "query": "secret"},
    "record_create": {"module": "todo", "values": {"title": "Forged"}},
    "record_update": {"record": "todo/r", "values": {"title": "Forged"}},
    **{f"record_{verb}": {"record": "todo/r"} for verb in ("get", "delete", "history")},
    **{verb: {"id": "m"} for verb in ("erase", "takeout")},
    **{f"device_{verb}": {"statement": {}} for verb in ("pair", "unpair", "erase")},
    "device_enrol": {"statement": {}, "identity": IDENTITY},
    "device_claim": {"key": "k"},
    "device_list": {},
    "entity_list": {},
    "entity_get": {"name": "x"},
    "entity_forget": {"url": "x"},
    "memory_list": {},
    "memory_forget": {"id": "x"},
    "memory_notes": {"agent": "a"},
    "provider_list": {},
    "provider_set": {"provider": "brave", "key": "12345678"},
    "provider_remove": {"provider": "brave"},
    "connection_list": {},
    "connection_set": {"server": "s", "tokens": "{}"},
    "connection_remove": {"server": "s"},
    "worker_list": {},
    "grant_audit": {},
    "grant_list": {},
    "grant_revoke": {"id": "g"},
    "sync_hello": {"statement": {}, "identity": IDENTITY},
    "sync_push": {"device": "d", "data": "AAAA"},
    "sync_pull": {"device": "d"},
}
LISTS = {"list": "missions", "inbox": "items", "audit": "events", "usage": "usage", "schedule_list": "schedules"}


@pytest.fixture
async def team(team):
    team.configure(AGENTS, TOOLS, USERS, model="input_price = 1000\noutput_price = 2000", lease=10)
    team.scripts["lead"] = [call(("report", {}), to("payer"), to("other")), say("Done.")]
    team.scripts["payer"] = [call(*(("pay", {"invoice": n}) for n in "AB"), ("ask", {"question": "Why?"})), say("Ok.")]
    await team.here()
    return team


async def start(team):
    await team.submit("lead", "A secret plan.", user="ann")
    await team.until(lambda m: m["questions"] and m["tasks"][-1]["state"] == "completed", user="ann")


async def test_no_verb_tells_a_stranger_that_a_mission_exists(team):
    assert {*ON_A_MISSION, *ON_A_SCHEDULE, *ON_OWN_DATA, *LISTS, "agents", "modules"} == set(HANDLERS)

    async def replies(user):
        asked = {verb: {"id": "m", **fields} for verb, fields in (ON_A_MISSION | ON_A_SCHEDULE).items()}
        asked |= {verb: {} for verb in LISTS}
        return {verb: await team.request(verb, user, owner="ann", **fields) for verb, fields in asked.items()}

    before = await replies("eve")
    assert {before[verb]["error"]["message"] for verb in ON_A_MISSION} == {"there is no mission 'm'"}
    await start(team)
    schedule = await team.request("schedule_add", "ann", id="m", **ON_A_SCHEDULE["schedule_add"])
    assert await replies("eve") == await replies("bob") == before
    assert {reply["error"]["code"] for reply in (await replies("nobody")).values()} == {"forbidden"}

    audited = await replies("aud")
    assert audited["get"]["objective"] == "A secret plan."
    refused = {verb: reply["error"]["code"] for verb, reply in audited.items() if reply.get("error")}
    assert refused.pop("file", "not_found") == "not_found"  # The file is an artifact only once the task ends.
    assert refused.pop("compare") == "bad_request"  # It is no fork.
    changes = [
        "cancel",
        "retry",
        "approve",
        "reject",
        "answer",
        "top_up",
        "fork",
        "undo",
        *ON_A_SCHEDULE.keys() - {"schedule_get"},
    ]
    assert refused == dict.fromkeys(changes, "forbidden")
    assert audited["schedule_get"] == await team.request("schedule_get", "ann", id="m") == schedule
    assert [verb for verb, key in LISTS.items() if not audited[verb][key]] == ["inbox"]


async def test_records_erasure_and_devices_are_closed_even_to_an_auditor(team):
    await start(team)
    await team.request("record_create", "ann", module="todo", id="r", values={"title": "A secret"})
    before = await team.request("record_list", "ann", module="todo")
    for user in ("bob", "aud", "boss"):
        for verb, fields in ON_OWN_DATA.items():
            code = (await team.request(verb, user, owner="ann", **fields))["error"]["code"]
            assert code == "forbidden", verb
        assert "secret" not in str(await team.request("modules", user, owner="ann"))
    assert len(before["records"]) == 1 and await team.request("record_list", "ann", module="todo") == before
    assert (await team.request("get", "ann", id="m"))["objective"] == "A secret plan."


async def test_an_approver_sees_only_what_is_theirs_and_the_result_shows_who_decided(team):
    await start(team)
    seen = await team.request("get", "cy", id="m", owner="ann")
    assert set(seen) == {"id", "user", "agent", "state", "proposals", "questions", "restricted"}
    assert (len(seen["proposals"]), seen["questions"]) == (2, [])
    for verb in ("log", "step", "file", "provenance", "state", "fork", "compare"):
        assert (await team.request(verb, "cy", id="m", owner="ann", **ON_A_MISSION[verb]))["error"][
            "code"
        ] == "not_found"

    async def inbox(user):
        return [(item["id"], item["yours"]) for item in (await team.request("inbox", user))["items"]]

    assert await inbox("cy") == [("t1-1.p1", True), ("t1-1.p2", True)]
    assert await inbox("ann") == [("t1-1.p1", False), ("t1-1.p2", False), ("t1-1.q1", True)]
    await team.request("approve", "cy", id="m", owner="ann", proposal="t1-1.p1", arguments={"invoice": "C"})
    assert "secret" not in str(await team.request("approve", "cy", id="m", owner="ann", proposals=["t1-1.p2"]))
    assert await inbox("cy") == []
    await answer_open(team, "Because.", user="ann")
    await team.completed(user="ann")

    why = await team.request("provenance", "aud", id="m", owner="ann")
    versions = {agent["name"]: agent["version"] for agent in (await team.request("agents", "ann"))["agents"]}
    assert {agent["agent"]: agent["version"] for agent in why["agents"]} == versions
    assert {tool["tool"]: tool["outcomes"] for tool in why["tools"]} == {
        "report": {"ok": 1},
        "delegate": {"ok": 2},
        "pay": {"ok": 2},
        "ask": {"ok": 1},
    }
    assert [(d["by"]["id"], d["decision"], d.get("arguments")) for d in why["decisions"]] == [
        ("cy", "approved", {"invoice": "C"}),
        ("cy", "approved", None),
        ("ann", "answered", None),
    ]
    assert [guardrail["guardrail"] for guardrail in why["guardrails"]] == ["repeated_calls"]
    sibling = await team.request("provenance", "ann", id="m", task="t1-2")
    assert ([agent["agent"] for agent in sibling["agents"]], sibling["decisions"]) == (["lead", "other"], [])


async def test_a_funder_sees_the_budget_question_alone(team):
    await team.submit("other", "A secret plan.", user="ann", limits={"tokens": 10, "on_budget": "wait"})
    await team.waiting(user="ann")
    (item,) = (await team.request("inbox", "boss"))["items"]
    assert (item["kind"], item["owner"], item["yours"]) == ("budget", "ann", True)
    assert "secret" not in str(await team.request("get", "boss", id="m", owner="ann"))
    assert (await team.request("top_up", "boss", id="m", owner="ann", tokens=5000))["restricted"]
    await team.completed(user="ann")
    assert (await team.request("get", "boss", id="m", owner="ann"))["error"]["code"] == "not_found"


async def test_usage_adds_up_and_covers_only_whom_one_audits(team):
    team.scripts["other"] = [say("Done.", usage=(100, 50))]
    for user, id in (("ann", "m"), ("ann", "n"), ("bob", "m")):
        await team.submit("other", user=user, id=id)
        mission = await team.completed(id, user)

    async def usage(user, **fields):
        rows = (await team.request("usage", user, **fields))["usage"]
        return [(row.get("user"), row["calls"], row["tokens"], row["cost"]) for row in rows]

    ann, bob = ("ann", 2, 300, 0.4), ("bob", 1, 150, 0.2)
    assert await usage("aud", by="user") == [ann, bob]
    assert await usage("boss", by="user") == await usage("bob", by="user") == [bob]
    assert await usage("aud", by=["model"], since="yesterday") == [(None, 3, 450, 0.6)]
    assert await usage("aud", until="yesterday") == await usage("aud", agent="lead") == []
    (row,) = (await team.request("usage", "bob"))["usage"]
    assert (row["day"], row["agent"], row["model"]) == (mission["updated"][:10], "other", "stub")
    first = await team.request("usage", "aud", by="user", limit=1)
    assert await usage("aud", by="user", after=first["next"]) == [bob]
    assert {event["user"] for event in (await team.request("audit", "boss"))["events"]} == {"bob"}


async def test_the_directory_follows_rights_and_shows_workers_that_disagree(team):
    lead, other = (await team.request("agents", "eve"))["agents"]
    assert (lead["delegates"], other["name"]) == (["other"], "other")
    assert (await team.request("agents", "eve", name="payer"))["error"]["code"] == "not_found"
    (payer,) = (await team.request("agents", "ann", skill="SUPPLIERS pays"))["agents"]
    assert (payer["responsible"], payer["scopes"], payer["protocol"]) == ("Finance", ["invoices"], "remit")
    assert payer["skills"][0]["input_schema"] == {"type": "object"}
    assert ([worker["version"] for worker in payer["workers"]], payer["workers_disagree"]) == (
        [payer["version"]],
        False,
    )

    team.configure(AGENTS | {"other": 'tools = { report = "auto" }'}, extra=USERS, lease=10)
    await team.here(serve=False, agents=["other"])
    (other,) = (await team.request("agents", "ann", name="Other"))["agents"]
    assert (len(other["workers"]), other["workers_disagree"]) == (2, True)
