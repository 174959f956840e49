"""Two deployments, each with a broker and a key of its own, that are each other's remote agents."""

import aiohttp
import support.team
from support.model_server import call, say, to
from support.nats_server import NatsServer
from support.team import Team


async def test_a_cycle_through_two_deployments_is_caught(team, tmp_path_factory, monkeypatch):
    with NatsServer(tmp_path_factory.mktemp("nats")) as server:
        async with Team(server, tmp_path_factory.mktemp("other")) as other:
            sides = {"lead": (team, other, "helper"), "helper": (other, team, "lead")}

            def become(agent):
                monkeypatch.setattr(support.team, "KEY", f"the key of the deployment that runs {agent}, for tests")

            for agent, (side, far, _) in sides.items():
                become(agent)
                side.configure({agent: "a2a = true"})
                await side.here(worker=False)
                monkeypatch.setenv(f"TOKEN_{agent.upper()}", await side.token())
                async with aiohttp.ClientSession() as http, http.get(f"{side.url}/.well-known/jwks.json") as keys:
                    (far.folder / "far.json").write_bytes(await keys.read())
            for agent, (side, far, peer) in sides.items():
                become(agent)
                remote = f'card = "{far.url}/a2a/{peer}", trusted_key = "far.json", token_env = "TOKEN_{peer.upper()}"'
                side.configure(
                    {
                        agent: 'a2a = true\ndelegates = { far = "auto" }',
                        "far": f'remote = {{ {remote} }}\nafter_untrusted = "auto"',
                    }
                )
                await side.here(serve=False)
            team.scripts["lead"] = [call(to("far")), say("Done.")]
            other.scripts["helper"] = [call(("ask", {"question": "Which year?"})), call(to("far")), say("On my own.")]

            await team.submit("lead")
            (question,) = (await team.waiting())["questions"]
            assert "Which year?" in question["text"]
            await team.request("answer", id="m", question=question["id"], text="2026")
            mission = await team.completed()

            answer, refusal = other.results("helper")
            assert answer == "2026" and "lead -> far -> helper -> far -> lead would be a cycle" in refusal
            assert team.results("lead") == ["On my own."] and len(team.requests("lead")) == 2
            (theirs,) = (await other.request("list"))["missions"]
            assert [event["tokens"] for event in await team.events("usage_reported")] == [theirs["usage"]["tokens"]]
            spent = {row["agent"]: row["tokens"] for row in (await team.request("usage", by=["agent"]))["usage"]}
            assert spent["far"] > 0 and spent["far"] + spent["lead"] == mission["usage"]["tokens"]
            assert (await other.request("get", id=theirs["id"]))["trace_id"] == mission["trace_id"]

            other.scripts["helper"] = [call(("ask", {"question": "Which year?"}))]
            await team.submit("far", "Go.", "dropped")
            await team.waiting("dropped")
            await team.request("cancel", id="dropped")
            (theirs,) = [each for each in (await other.request("list"))["missions"] if each["id"] != theirs["id"]]
            used = theirs["usage"]["tokens"]
            assert used > 0
            await team.until(lambda mission: mission["usage"]["tokens"] == used, "dropped")
