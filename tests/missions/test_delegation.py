import asyncio
import json

import pytest
from support.model_server import call, say, to
from support.team import eventually

from remit.actors.composition import build_mission_service


@pytest.mark.every_server
async def test_a_cycle_and_a_hop_too_many_are_refused_as_tool_results(team):
    delegates = 'delegates = { a = "auto", b = "auto", c = "auto", d = "auto", e = "deny" }'
    team.configure(dict.fromkeys("abcd", delegates), extra="[limits]\nhops = 2")
    team.scripts = {
        "a": [call(to("b")), say("a answers")],
        "b": [call(to("a"), to("b"), to("e"), to(" C ")), say("b answers")],
        "c": [call(to("d")), say("c answers")],
    }
    await team.here()
    sent = []

    async def collect(message):
        sent.append(json.loads(message.data)["to"].get("task", "t1"))

    await team.nats.subscribe("remit.agent.*.control", cb=collect)
    await team.submit("a", limits={"hops": 9})

    mission = await team.completed()
    assert [task["agent"] for task in mission["tasks"]] == ["a", "b", "c"]
    assert team.results("b")[:2] == ["refused: a -> b -> a would be a cycle", "refused: a -> b -> b would be a cycle"]
    assert "may not delegate to 'e'" in team.results("b")[2]
    assert team.results("c") == ["refused: this would be hop 3, and the hop limit is 2"]
    assert set(sent) == {"t1", "t1-1", "t1-1-1"}


async def test_children_run_at_once_and_their_results_keep_the_order_of_the_calls(team):
    arrived = asyncio.Barrier(3)

    async def meet(request):
        await arrived.wait()
        return say(request["messages"][1]["content"])

    team.configure({"a": 'delegates = { b = "auto" }\nconcurrency = 1', "b": 'description = "Counts"'})
    team.scripts = {"a": [call(*(to("b", inputs={"n": n}) for n in range(3))), say("Done.")], "b": meet}
    await team.here()
    await team.submit("a")
    mission = await team.completed()
    assert team.results("a") == [f'Work for b.\n\nContext: I need it.\n\nInputs: {{"n":{n}}}' for n in range(3)]
    assert mission["usage"]["tokens"] == 5 * 15
    assert "b: Counts" in team.requests("a")[0]["tools"][-1]["function"]["description"]
    child = next(event for event in await team.events("task_started") if event["task"] == "t1-1")
    assert (child["hop"], child["actor"]["kind"], child["chain"]) == (1, "ai", [child["actor"]["id"]])


async def test_typed_inputs_and_files_travel_down_and_artifacts_up(team):
    tools = '''
    @tool(effect="read")
    def shout(context: ToolContext) -> File:
        """Upper-case the file."""
        return File("loud.txt", context.files[context.inputs["source"]["file"]].text.upper())
    '''
    schema = 'input_schema = { type = "object", required = ["source"] }'
    team.configure({"a": 'delegates = { b = "auto" }', "b": f'tools = {{ shout = "auto" }}\n{schema}'}, tools)
    wrong = call(to("b", inputs={}), to("b", inputs={"source": {"file": "quite.txt"}}))
    team.scripts = {
        "a": [wrong, call(to("b", inputs={"source": {"file": "quiet.txt"}})), say("Done.")],
        "b": [call(("shout", {})), say("Shouted.")],
    }
    runtime = await team.here()
    await team.submit("a", inputs=[{"file": {"name": "quiet.txt", "base64": "cHNz\ndA=="}}])

    mission = await team.completed()
    assert [artifact["name"] for artifact in mission["result"]["artifacts"]] == ["loud.txt"]
    assert (await build_mission_service(runtime).artifact("me", "m", "loud.txt"))[1] == b"PSST"
    missing, misspelt, fine = team.results("a")
    assert "'source' is a required property" in missing
    assert "did you mean 'quiet.txt'?" in misspelt
    assert fine == "Shouted.\n[Files: loud.txt]"
    assert (await team.submit("b", id="direct"))["error"]["code"] == "bad_inputs"


async def test_a_failed_child_is_a_result_for_its_parent(team):
    team.configure({"a": 'delegates = { b = "auto" }', "b": ""})
    team.scripts = {
        "a": [call(to("b", limits={"steps": 2})), say("Done.")],
        "b": lambda _: call(("no", {}), text="Hm."),
    }
    await team.here()
    await team.submit("a")
    await team.completed()
    assert team.results("a") == [
        "The task given to b ended as failed (step_limit): b reached the limit of 2 steps\nIts last words: Hm."
    ]


async def test_a_cancel_reaches_every_descendant_and_hangs_up_on_the_model(team):
    team.configure({"a": 'delegates = { b = "auto" }', "b": 'delegates = { c = "auto", unserved = "auto" }', "c": ""})
    team.scripts = {"a": [call(to("b"))], "b": [call(to("c"), to("unserved"))], "c": lambda _: asyncio.sleep(100)}
    await team.here()
    await team.submit("a")
    await eventually(lambda: team.requests("c"))
    await team.request("cancel", id="m")
    await team.until(lambda mission: [task["state"] for task in mission["tasks"]] == ["canceled"] * 4)
    await eventually(lambda: team.model.hangups)


@pytest.mark.every_server
async def test_two_workers_and_a_keyless_client_need_only_their_own_configuration(team):
    team.configure({"serve-only": ""})
    front = team.configure({"a": 'delegates = { b = "auto" }'}, name="front.toml")
    back = team.configure({"b": ""}, name="back.toml")
    team.scripts = {"a": [call(to("b")), say("Together.")]}
    await asyncio.gather(team.serve(), team.worker(config=front), team.worker(config=back))
    team.config.unlink()
    client = {name: value for name, value in team.environment("client").items() if name != "REMIT_KEY"}

    status, output, errors = await team.remit("run", "a", "Go.", "--json", env=client)
    assert status == 0, errors
    assert json.loads(output)["result"]["text"] == "Together."
    assert not (team.folder / "client").exists()
