"""Runs under a2a-sdk 0.3, in an environment of its own. Arguments: Remit's URL, a token, and a site with a webhook."""

import asyncio
import sys
import uuid

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.client.errors import A2AClientJSONRPCError
from a2a.utils.signing import create_signature_verifier
from jwt import PyJWK


async def main(url, token, site):
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False)
    (jwk,) = (await http.get(f"{url}/.well-known/jwks.json")).json()["keys"]
    verifier = create_signature_verifier(lambda *_: PyJWK(jwk), ["ES256"])

    async def connect(agent, streaming):
        card = await A2ACardResolver(http, f"{url}/a2a/{agent}").get_agent_card(signature_verifier=verifier)
        return ClientFactory(ClientConfig(httpx_client=http, streaming=streaming)).create(card)

    async def send(client, text, task=None):
        parts = [types.Part(root=types.TextPart(text=text))]
        message = types.Message(message_id=str(uuid.uuid4()), role="user", parts=parts, task_id=task)
        return [event async for event in client.send_message(message)][-1]

    async def rpc(method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return (await http.post(f"{url}/a2a/asker", json=body)).json()["result"]

    for streaming in (False, True):
        done, update = await send(plain := await connect("plain", streaming), "Go.")
        assert (done.status.state, [part.root.text for part in done.artifacts[0].parts]) == ("completed", ["Done."])
        assert update.final if streaming else update is None
        task, _ = await send(asker := await connect("asker", streaming), "Sum up.")
        assert (task.status.state, task.status.message.parts[0].root.text) == ("input-required", "Which year?")
        await send(asker, "2026", task.id)
        await send(asker, "Yes", task.id)
        assert (await asker.get_task(types.TaskQueryParams(id=task.id))).status.state == "completed"
    assert (await plain.get_card(signature_verifier=verifier)).capabilities.extensions

    task, _ = await send(asker, "Again.")
    for id in ("kept", "dropped"):
        config = types.PushNotificationConfig(id=id, url=f"{site}/hook")
        await asker.set_task_callback(
            types.TaskPushNotificationConfig(task_id=task.id, push_notification_config=config)
        )
    await rpc("tasks/pushNotificationConfig/delete", id=task.id, pushNotificationConfigId="dropped")
    assert len(await rpc("tasks/pushNotificationConfig/list", id=task.id)) == 1
    found = await asker.get_task_callback(types.GetTaskPushNotificationConfigParams(id=task.id))
    assert found.push_notification_config.id == "kept"

    events = asker.resubscribe(types.TaskIdParams(id=task.id))
    await anext(events)
    assert (await asker.cancel_task(types.TaskIdParams(id=task.id))).status.state == "canceled"
    assert [update.status.state async for _, update in events] == ["canceled"]
    code = None
    try:
        await plain.cancel_task(types.TaskIdParams(id=done.id))
    except A2AClientJSONRPCError as error:
        code = error.error.code
    assert code == -32002


asyncio.run(main(*sys.argv[1:]))
