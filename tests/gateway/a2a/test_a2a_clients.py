import asyncio
import base64
import json
import os
from pathlib import Path

import httpx
import pytest
from a2a import types
from a2a.utils import errors
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier
from google.protobuf.json_format import MessageToDict, ParseDict
from jwt import PyJWK
from support.team import eventually


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower()


def texts(messages):
    return [message["parts"][0]["text"] for message in messages]


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_the_official_client_verifies_completes_streams_answers_cancels_and_lists(team, office, binding):
    await office.open()
    (jwk,) = (await office.http.get(f"{team.url}/.well-known/jwks.json")).json()["keys"]
    verifier = create_signature_verifier(lambda kid, _: PyJWK({jwk["kid"]: jwk}[kid]), ["ES256"])
    plain = await office.client("plain", binding, verifier=verifier, streaming=False)
    card = await plain.get_extended_agent_card(types.GetExtendedAgentCardRequest(), signature_verifier=verifier)
    assert card.capabilities.extensions[0].params["limits"]["steps"] > 0
    forged = types.AgentCard()
    forged.CopyFrom(card)
    forged.supported_interfaces[0].url += "x"
    with pytest.raises(InvalidSignaturesError):
        verifier(forged)

    context = " Q4 / café.* >\n"
    done = await office.send(plain, "Go.", messageId="one", contextId=context)
    assert (state(done), done["contextId"], texts(done["artifacts"])) == ("completed", context, ["Done."])
    assert (done["metadata"], done["history"][0]["messageId"]) == ({"remit": {"usage": {"tokens": 15}}}, "one")
    assert await office.send(plain, "Go.", messageId="one", contextId=context) == done
    assert MessageToDict(await plain.get_task(types.GetTaskRequest(id=done["id"]))) == done
    assert len(team.requests("plain")) == 1

    events, draft = [], ""
    async for event in (await office.client("slow", binding)).send_message(office.request("Report.")):
        events.append(MessageToDict(event))
        draft += "".join(part.text for part in event.artifact_update.artifact.parts)
        if draft == "One moment.":
            team.open_gate("report")
    *_, result, file = [event["artifactUpdate"] for event in events if "artifactUpdate" in event]
    assert (texts([result["artifact"]]), result["lastChunk"], result.get("append")) == (["Here it is."], True, None)
    assert file["artifact"]["parts"] == [{"raw": "YSxi", "filename": "report.csv", "mediaType": "text/csv"}]
    assert ("task" in events[0], state(events[-1]["statusUpdate"])) == (True, "completed")

    asker = await office.client("asker", binding, streaming=False)
    asked = await office.send(asker, "Sum up.")
    assert (state(asked), texts([asked["status"]["message"]])) == ("input_required", ["Which year?"])
    assert asked["status"]["message"]["metadata"]["remit"]["kind"] == "question"
    for _ in range(2):  # The repeat must not answer the second question.
        again = await office.send(asker, "2026", taskId=asked["id"], messageId="answer")
        assert texts([again["status"]["message"]]) == ["Sure?"]
    again = await office.send(asker, "2026", taskId=asked["id"], metadata=asked["status"]["message"]["metadata"])
    assert texts([again["status"]["message"]]) == ["Sure?"]
    answered = await office.send(asker, "Yes", taskId=asked["id"])
    assert texts(answered["history"]) == ["Sum up.", "Which year?", "2026", "Sure?", "Yes"]
    last = await asker.get_task(types.GetTaskRequest(id=asked["id"], history_length=1))
    assert (state(answered), texts(MessageToDict(last)["history"])) == ("completed", ["Yes"])

    started = await office.send(asker, "More.", contextId=context, configuration={"returnImmediately": True})
    assert state(MessageToDict(await asker.cancel_task(types.CancelTaskRequest(id=started["id"])))) == "canceled"

    async def listed(**filters):
        page = await asker.list_tasks(types.ListTasksRequest(**filters))
        return [task.id for task in page.tasks], page.total_size, page.next_page_token

    first, total, token = await listed(page_size=1)
    assert (first, total) == ([started["id"]], 2)
    assert await listed(page_size=1, page_token=token) == ([asked["id"]], 2, "")
    assert await listed(context_id=context) == ([started["id"]], 1, "")
    assert await listed(status="TASK_STATE_COMPLETED") == ([asked["id"]], 1, "")
    later = types.TaskStatus()
    later.timestamp.FromMicroseconds(last.status.timestamp.ToMicroseconds() + 1)
    assert await listed(status_timestamp_after=later.timestamp) == ([started["id"]], 1, "")

    stranger = await office.client("plain", binding, http=await office.login("bob"))
    for error, attempt in [
        (errors.TaskNotFoundError, lambda: stranger.get_task(types.GetTaskRequest(id=done["id"]))),
        (errors.TaskNotFoundError, lambda: asker.cancel_task(types.CancelTaskRequest(id=done["id"]))),
        (errors.TaskNotFoundError, lambda: office.send(stranger, "Hello.", taskId="no such.>")),
        (errors.TaskNotCancelableError, lambda: plain.cancel_task(types.CancelTaskRequest(id=done["id"]))),
        (errors.UnsupportedOperationError, lambda: office.send(plain, "More.", taskId=done["id"])),
        (errors.InvalidParamsError, lambda: listed(page_token="nonsense")),
        (errors.InvalidParamsError, lambda: office.send(plain, " ")),
    ]:
        with pytest.raises(error):
            await attempt()


async def test_parts_context_and_proposals_reach_the_mission(team, office, site):
    await office.open('[a2a]\nallow_private = ["127.0.0.1"]')
    plain, trace = await office.client("plain", streaming=False), "4bf92f3577b34da6a3ce929d0e0e4736"
    office.http.headers["traceparent"] = f"00-{trace}-00f067aa0ba902b7-01"
    raw = {"raw": base64.b64encode(b"inline words").decode(), "filename": "a.txt"}
    data = {"data": {"count": 42, "scan": {"file": "a.txt"}}}
    remit = {"via": ["elsewhere/boss"], "limits": {"steps": 3}, "read_only": True, "untrusted": True}
    task = await office.send(plain, "Read.", data, raw, {"url": f"{site.url}/files/b"}, metadata={"remit": remit})
    (start,) = await team.events("task_started", task["id"])
    inputs = '{"count": 42, "files": [{"file": "file-2"}], "scan": {"file": "a.txt"}}'
    assert json.dumps(start["content"]["inputs"], sort_keys=True) == inputs
    assert [file["excerpt"] for file in start["content"]["files"]] == ["inline words", "fetched words"]
    assert (start["trace_id"], start["via"], start["limits"]["steps"]) == (trace, ["elsewhere/boss"], 3)
    assert (start["untrusted"], start["content"]["ceiling"][-1]["read_only"]) == (True, True)
    for path, cause in [("/files/huge", "limit of 100 MiB"), ("/missing", "status 404")]:
        with pytest.raises(errors.InvalidParamsError, match=cause):
            await office.send(plain, raw, {"url": site.url + path})
    with pytest.raises(errors.InvalidParamsError, match="at most 5 MiB .* /api/uploads"):
        await office.send(plain, {"raw": base64.b64encode(bytes(5 * 2**20 + 1)).decode()})
    await team.request("upload", id="u", name="c.txt", data="eA==")
    large = {"raw": base64.b64encode(bytes(1_500_000)).decode()}, {"url": f"{site.url}/files/large"}
    task = await office.send(plain, {"data": {"file": {"upload": "u"}}}, *large)
    (start,) = await team.events("task_started", task["id"])
    assert [file["size"] for file in start["content"]["files"]] == [1, 1_500_000, 2_000_000]
    assert not await office.runtime.deployment.streams.subjects("REMIT_UPLOADS", ">")

    cycle = {"remit": {"via": [f"{office.runtime.deployment.id}/plain"]}}
    rejected = await office.send(plain, "Go.", metadata=cycle, contextId="c 1")
    assert (state(rejected), rejected["contextId"]) == ("rejected", "c 1")
    assert "would be a cycle" in rejected["status"]["message"]["parts"][0]["text"]

    async def proposed(agent):
        task = await office.send(client := await office.client(agent, streaming=False), "Pay.")
        about = task["status"]["message"]["metadata"]["remit"]
        assert about["kind"] == "proposal"
        return client, task["id"], {"data": {"decision": "approve", "proposal": about["id"]}}

    checked, id, approval = await proposed("checked")
    with pytest.raises(errors.InvalidRequestError, match="may not decide"):
        await office.send(checked, approval, taskId=id)
    payer, id, approval = await proposed("payer")
    with pytest.raises(errors.InvalidParamsError, match="text decides no proposal"):
        await office.send(payer, "approve", taskId=id)
    assert team.ledger == []
    assert (state(await office.send(payer, approval, taskId=id)), team.ledger) == ("completed", [["7"]])


async def test_cards_are_public_and_all_else_is_refused_with_its_code(team, office, site):
    await office.open("[a2a]\npush = false")
    url, version = f"{team.url}/a2a/plain", {"A2A-Version": "1.0"}
    async with httpx.AsyncClient(trust_env=False) as anyone:
        for name in ("agent-card.json", "agent.json"):
            card = (await anyone.get(f"{url}/.well-known/{name}", headers={"Host": "forged.invalid"})).json()
            assert {card["url"], *(each["url"] for each in card["supportedInterfaces"])} == {url}
        assert (await anyone.get(f"{team.url}/a2a/hidden/.well-known/agent.json")).status_code == 404
        for path in ("", "/message:send", "/tasks", "/extendedAgentCard"):
            for headers in ({}, {"Authorization": "Bearer remit_wrong"}):
                assert (await anyone.post(url + path, headers=headers)).status_code == 401
    assert (await office.http.post(f"{team.url}/a2a/hidden", json={})).status_code == 404
    assert (await office.http.post(url, content=b" " * (8 * 2**20 + 1))).status_code == 413
    assert (await office.http.post(url, content=b"{")).json()["error"]["code"] == -32700
    assert (await office.http.get(f"{url}/tasks?A2A-Version=1.0")).json()["tasks"] == []

    done = (await office.send(await office.client("plain", streaming=False), "Go."))["id"]

    def sending(*parts, **fields):
        return MessageToDict(office.request(*parts, **fields))

    deep = json.loads("[" * 33 + "]" * 33)
    for code, method, params, headers in [
        (-32001, "GetTask", {"id": "unknown"}, version),
        (-32002, "CancelTask", {"id": done}, version),
        (-32003, "CreateTaskPushNotificationConfig", {"taskId": done, "url": f"{site.url}/hook"}, version),
        (-32004, "SubscribeToTask", {"id": done}, version),
        (-32005, "SendMessage", sending("Go.", configuration={"acceptedOutputModes": ["image/png"]}), version),
        (-32009, "GetTask", {"id": done}, {"A2A-Version": "2.0"}),
        (-32601, "Dance", {}, version),
        (-32602, "SendMessage", {}, version),
        (-32602, "SendMessage", sending({"url": f"{site.url}/files/a"}), version),
        (-32602, "SendMessage", sending({"url": "not a url"}), version),
        (-32602, "SendMessage", sending({"data": deep}), version),
    ]:
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        assert (await office.http.post(url, json=body, headers=headers)).json()["error"]["code"] == code, body
    assert (site.gets, len((await team.request("list"))["missions"])) == ([], 1)


async def test_a_revoked_token_ends_a_stream_and_a_wait_but_not_their_tasks(team, office, monkeypatch):
    monkeypatch.setattr("remit.gateway.http.asgi._TOKEN_SECONDS", 0.05)
    await office.open()
    url, body = f"{team.url}/a2a/slow/message:send?A2A-Version=1.0", MessageToDict(office.request("Report."))
    waiting = asyncio.create_task(office.http.post(url, json=body))
    client, events = await office.client("slow"), []

    async def stream():
        async for event in client.send_message(office.request("Report.")):
            events.append(MessageToDict(event))  # noqa: PERF401

    streaming = asyncio.create_task(stream())
    # A stream that has not begun would be refused, not ended.
    await eventually(lambda: events and len(team.requests("slow")) == 2)
    await office.runtime.deployment.tokens.revoke(lambda _: True)
    refusal, _ = await asyncio.wait_for(asyncio.gather(waiting, streaming), 20)
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (401, "unauthorized")
    team.open_gate("report")
    await team.completed(events[0]["task"]["id"])


async def test_the_official_client_of_0_3_does_the_same(team, office, site):
    if not (python := os.environ.get("REMIT_A2A_03_PYTHON")):
        pytest.skip("REMIT_A2A_03_PYTHON is not set; bin/test sets it")
    await office.open("[a2a]\nallow_private = true")
    script = Path(__file__).with_name("client_0_3.py")
    process = await asyncio.create_subprocess_exec(python, "-I", script, team.url, office.token, site.url, stderr=-1)
    _, output = await process.communicate()
    assert process.returncode == 0, output.decode()
    await eventually(lambda: any(post["status"]["state"] == "canceled" for _, _, post in site.posts))


async def test_a_card_has_the_fields_of_the_version_asked_for_and_can_be_cached(team, office):
    await office.open()
    url, current = f"{team.url}/a2a/plain/.well-known/agent-card.json", {"A2A-Version": "1.0"}
    new, old = await office.http.get(url, headers=current), await office.http.get(url)
    ParseDict(new.json(), types.AgentCard())  # It refuses a field that 1.0 does not have.
    assert {"url", "protocolVersion"} <= old.json().keys() - new.json().keys()
    assert (new.headers["Cache-Control"], new.headers["Vary"]) == ("max-age=60", "A2A-Version")
    assert new.headers["Last-Modified"].endswith("GMT")

    cached = {"If-None-Match": new.headers["ETag"]}
    assert (await office.http.get(url, headers=current | cached)).status_code == 304
    assert (await office.http.get(url, headers=cached)).status_code == 200
    team.configure({"plain": 'a2a = true\ndescription = "Changed."'})
    async with team.worker_here():
        assert (await office.http.get(url, headers=current | cached)).json()["description"] == "Changed."
