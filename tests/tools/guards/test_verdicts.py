"""Whole missions: each verdict in each phase."""

import json

import pytest
from support.model_server import call, say, to

PHASES = ("before_model", "after_model", "before_tool", "after_tool")
TOOLS = '''
from remit import Check, Verdict, guardrail

@tool
def note(text: str) -> str:
    """Take a note."""
    record(text)
    return "result PLUM"

@tool(effect="read")
def echo(text: str) -> str:
    """Say it back."""
    return text

@tool(effect="read")
def customer() -> dict:
    """Look up the customer."""
    return {"mail": "ann@example.org", "card": 4111111111111111, "password": "correct horse", "owes": 120}

@tool(effect="read", output_schema={"type": "object", "required": ["total"]})
def report(key: str) -> dict:
    """Report."""
    return {key: "PLUM"}

@guardrail("before_model", "after_model", "before_tool", "after_tool")
def plums(check: Check, verdict: str):
    if "PLUM" not in check.text or check.step > 1 or verdict == "pass":
        return None
    if verdict == "raise":
        raise ValueError(check.text)
    if verdict == "redact":
        return Verdict.redact(check.text.replace("PLUM", "fruit"), "a plum")
    return getattr(Verdict, verdict)("a plum")

@guardrail("before_model")
async def no_plums(check: Check):
    return Verdict.redact(check.text.replace("PLUM", "fruit"))
'''
ALL = 'default_policy = "auto"'
UNTOUCHED = {
    "before_model": "objective PLUM",
    "after_model": "reply PLUM",
    "before_tool": "argument PLUM",
    "after_tool": "result PLUM",
}


async def start(team, phase, verdict):
    team.configure({"a": f'{ALL}\nguardrails.plums = {{ verdict = "{verdict}", phases = ["{phase}"] }}'}, TOOLS)
    team.scripts["a"] = [call(("note", {"text": "argument PLUM"}), text="reply PLUM"), say("Done.")]
    await team.pair()
    await team.submit("a", "objective PLUM")


def passed_on(team):
    """What came out of each phase."""
    _, opening, reply, result = (message["content"] for message in team.requests("a")[-1]["messages"])
    ((argument,),) = team.ledger
    return dict(zip(PHASES, (opening, reply, argument, result), strict=True))


async def verdicts(team):
    events = await team.events("guardrail_ruled")
    return [(event["guardrail"], event["phase"], event["verdict"]) for event in events if event["step"] == 1]


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("verdict", ["pass", "warn"])
async def test_a_pass_or_a_warning_is_recorded_and_changes_nothing(team, phase, verdict):
    await start(team, phase, verdict)
    await team.completed()
    assert passed_on(team) == UNTOUCHED
    assert await verdicts(team) == [("plums", phase, verdict)]


@pytest.mark.parametrize("phase", PHASES)
async def test_what_is_redacted_goes_no_further(team, phase):
    await start(team, phase, "redact")
    await team.completed()
    assert passed_on(team) == UNTOUCHED | {phase: UNTOUCHED[phase].replace("PLUM", "fruit")}
    assert await verdicts(team) == [("plums", phase, "redact")]
    if phase != "before_tool":  # The model wrote the arguments itself.
        assert UNTOUCHED[phase] not in json.dumps(team.model.requests)
    if phase.startswith("after"):
        assert UNTOUCHED[phase] not in json.dumps(await team.events())


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("allowed", [True, False])
async def test_asking_holds_the_text_until_a_person_decides(team, phase, allowed):
    await start(team, phase, "ask")
    mission = await team.waiting()
    held = (int(phase != "before_model"), int(phase == "after_tool"))
    assert (len(team.model.requests), len(team.ledger)) == held
    if phase == "before_tool":
        (proposal,) = mission["proposals"]
        assert proposal["reason"] == "plums: a plum"
        await team.request("approve" if allowed else "reject", id="m", proposal=proposal["id"])
    else:
        (question,) = mission["questions"]
        assert question["kind"] == "guardrail"
        await team.request("answer", id="m", question=question["id"], text=" Allow" if allowed else "block")
    mission = await team.ended()
    assert set(await verdicts(team)) == {("plums", phase, "ask")}
    if allowed:
        assert (mission["state"], passed_on(team)) == ("completed", UNTOUCHED)
    elif phase == "before_tool":
        assert (mission["state"], team.ledger) == ("completed", [])
    else:
        assert mission["error"]["code"] == "blocked"
        assert (len(team.model.requests), len(team.ledger)) == held


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize(("verdict", "reason"), [("block", "a plum"), ("raise", "it raised ValueError")])
async def test_a_block_stops_the_task_or_the_call_and_so_does_an_exception(team, phase, verdict, reason):
    await start(team, phase, verdict)
    mission, why = await team.ended(), f"the guardrail plums blocked it: {reason}"
    assert await verdicts(team) == [("plums", phase, "block")]
    assert len(team.ledger) == (phase == "after_tool")
    if phase.endswith("model"):
        assert mission["error"] == {"code": "blocked", "message": f"the task stopped, because {why}"}
        assert len(team.model.requests) == (phase == "after_model")
    else:
        lead = "note did not run" if phase == "before_tool" else "note ran, but its result is withheld"
        assert (mission["state"], team.results("a")) == ("completed", [f"{lead}: {why}"])
    if phase.startswith("after"):
        assert UNTOUCHED[phase] not in json.dumps(await team.events())


async def test_before_the_model_covers_inputs_results_and_a_delegates_answer(team):
    team.configure({"a": f'{ALL}\nguardrails = ["no_plums"]\ndelegates = {{ b = "auto" }}', "b": ""}, TOOLS)
    steps = [call(("note", {"text": "x"}), to("b")), call(("echo", {"text": "x"})), say("Done.")]
    team.scripts = {"a": steps, "b": [say("answer PLUM")]}
    await team.pair()
    await team.submit("a", inputs={"word": "PLUM", "file": {"name": "PLUM.txt", "text": "PLUM"}})
    await team.completed()
    await team.request("fork", id="m", at=1, new_id="f")
    await team.completed("f")
    assert team.results("a") == ["result fruit", "answer fruit", "x"]
    assert "PLUM" not in json.dumps(team.requests("a"))


async def test_a_redacted_answer_is_never_streamed(team):
    team.configure({"a": 'guardrails.plums = { verdict = "redact", phases = ["after_model"] }'}, TOOLS)
    team.scripts["a"] = [say("PLUM")]
    await team.here()
    live = await team.follow(">")
    await team.submit("a")
    assert (await team.completed())["result"]["text"] == "fruit"
    assert live and "PLUM" not in json.dumps(live)


async def test_the_counting_guardrails_name_the_limit_and_the_value(team):
    options = "input_size.max_chars = 200, calls_per_step.max_calls = 3, repeated_calls.max_calls = 2"
    team.configure({"a": f"{ALL}\nguardrails = {{ {options} }}"}, TOOLS)
    same, respelled = ("echo", {"text": "a"}), ("echo", '{ "text" : "a" }')
    first = call(same, respelled, ("echo", {"text": "x" * 190}), ("echo", {"text": "b"}))
    team.scripts["a"] = [first, call(same), say("Done.")]
    await team.here()
    await team.submit("a")
    await team.completed()
    assert [result.removeprefix("echo did not run: the guardrail ") for result in team.results("a")] == [
        "a",
        "a",
        "input_size blocked it: it has 201 characters, and max_chars is 200",
        "calls_per_step blocked it: it is call 4 of its step, and max_calls is 3",
        "repeated_calls blocked it: it is call 3 with these very arguments, and max_calls is 2",
    ]
    await team.submit("a", "x" * 201, id="long")
    assert (await team.ended("long"))["error"]["code"] == "blocked"
    assert len(team.model.requests) == 3


async def test_a_result_that_breaks_the_tools_schema_is_withheld(team):
    team.configure({"a": ALL}, TOOLS)
    team.scripts["a"] = [call(("report", {"key": "total"}), ("report", {"key": "sum"})), say("Done.")]
    await team.here()
    await team.submit("a")
    await team.completed()
    fits, breaks = team.results("a")
    assert json.loads(fits) == {"total": "PLUM"}
    assert breaks.endswith("it does not fit the tool's output_schema") and "PLUM" not in breaks
    assert sorted(await verdicts(team)) == [("output_schema", "after_tool", verdict) for verdict in ("block", "pass")]


async def test_secrets_and_personal_data_reach_only_the_model_of_an_agent_that_did_not_opt_in(team):
    team.configure({"a": f'{ALL}\nguardrails = ["secrets", "personal_data"]', "b": ALL}, TOOLS)
    team.scripts = {name: [call(("customer", {})), say("Done.")] for name in "ab"}
    await team.here()
    for name in "ab":
        await team.submit(name, "Call +44 20 7946 0958.", id=name)
        await team.completed(name)
    for private in ("7946 0958", "ann@example.org", "4111111111111111", "correct horse"):
        assert private not in json.dumps(team.requests("a"))
        assert private in json.dumps(team.requests("b"))
    hidden = {"mail": "[redacted email]", "card": "[redacted card]", "password": "[redacted secret]", "owes": 120}
    assert json.loads(team.results("a")[0]) == hidden


async def test_a_mission_or_the_agents_table_can_mark_content_as_untrusted(team):
    team.configure({"plain": ALL, "wary": f'{ALL}\nuntrusted = ["echo"]'}, TOOLS)
    steps = [call(("echo", {"text": "x"})), call(("note", {"text": "x"})), say("Done.")]
    team.scripts = {"plain": steps, "wary": steps}
    await team.here()
    await team.submit("plain", id="marked", untrusted=True)
    await team.submit("wary", id="listed")
    for id in ("marked", "listed"):
        assert [proposal["tool"] for proposal in (await team.waiting(id))["proposals"]] == ["note"]
        assert [event["guardrail"] for event in await team.events("guardrail_ruled", id)] == ["after_untrusted"]
    await team.submit("plain")
    await team.completed()
    assert team.ledger == [["x"]]
