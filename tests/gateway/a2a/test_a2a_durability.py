import asyncio
import time

import pytest
from a2a import types
from a2a.client.errors import A2AClientError
from a2a.utils import errors
from support.nats_server import NatsServer
from support.team import KEY, Team, eventually

from remit.actors.admin.retention import Retention
from remit.actors.composition import build_mission_service
from remit.broker import subjects
from remit.broker.backup.backup import write_backup
from remit.events.crypto.signing import Roots
from remit.events.ids import TaskId
from remit.gateway.a2a import push

PRIVATE = '[a2a]\nallow_private = ["127.0.0.0/8"]\n'


def delivered(site):
    return [post["task"]["status"]["state"] for status, _, post in site.posts if status == 200]


async def queued(office):
    return (await office.runtime.deployment.streams.manage(f"STREAM.INFO.{subjects.PUSHES}")).state.messages


async def is_idle(office):
    return not await queued(office)


async def test_a_stream_resumes_on_another_serve_after_a_kill(team, office):
    await office.open(serve=False)
    first, second = await asyncio.gather(team.serve(), team.serve())
    keys = [(await office.http.get(f"{serve.url}/.well-known/jwks.json")).json() for serve in (first, second)]
    assert keys[0] == keys[1]
    one, other = await asyncio.gather(*(office.client("slow", url=serve.url) for serve in (first, second)))
    events = one.send_message(office.request("Report.", contextId="my context"))
    id = (await anext(events)).task.id
    await first.kill()
    with pytest.raises(A2AClientError):
        _ = [event async for event in events]

    events = other.subscribe(types.SubscribeToTaskRequest(id=id))
    assert (await anext(events)).task.context_id == "my context"
    team.open_gate("report")
    *_, result, _, end = [event async for event in events]
    assert result.artifact_update.artifact.parts[0].text == "Here it is."
    completed = types.TaskState.TASK_STATE_COMPLETED
    assert (end.status_update.status.state, len(team.requests("slow"))) == (completed, 2)


async def test_a_change_while_no_serve_runs_is_pushed_by_the_next_and_after_a_restore(
    team, office, site, tmp_path_factory
):
    await office.open(PRIVATE + 'url = "https://agents.example/remit/"', serve=False)
    first = await team.serve()
    card = (await office.http.get(f"{first.url}/a2a/asker/.well-known/agent-card.json")).json()
    assert card["url"] == "https://agents.example/remit/a2a/asker"
    body = {
        "message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Go."}]},
        "configuration": {"taskPushNotificationConfig": {"url": f"{site.url}/hook"}},
    }
    id = (await office.http.post(f"{first.url}/a2a/asker/message:send?A2A-Version=1.0", json=body)).json()["task"]["id"]
    await eventually(lambda: "TASK_STATE_INPUT_REQUIRED" in delivered(site))
    await first.stop()
    await build_mission_service(office.runtime).cancel("me", TaskId("me", id))
    with (backup := team.folder / "backup").open("wb") as file:
        await write_backup(office.runtime.deployment, Roots(KEY).wrapping, file)
    await team.here(worker=False)
    await eventually(lambda: "TASK_STATE_CANCELED" in delivered(site))
    await eventually(lambda: is_idle(office))

    site.posts.clear()
    with NatsServer(tmp_path_factory.mktemp("nats")) as server:
        async with Team(server, tmp_path_factory.mktemp("other")) as other:
            other.configure({"asker": "a2a = true"}, extra=PRIVATE)
            code, _, output = await other.remit("restore", backup)
            assert code == 0, output
            await other.here(worker=False)
            await eventually(lambda: "TASK_STATE_CANCELED" in delivered(site))


async def test_configs_are_sealed_retried_given_up_and_removed_with_their_mission(team, office, site, monkeypatch):
    monkeypatch.setattr(push, "_WAITS_SECONDS", (0.01, 0.01))
    await office.open(PRIVATE)
    streams, hook = office.runtime.deployment.streams, f"{site.url}/hook"
    for binding, statuses in [("JSONRPC", [500, 200]), ("HTTP+JSON", [500, 500, 500])]:
        client = await office.client("plain", binding, streaming=False)
        id = (await office.send(client, "Go."))["id"]
        assert await queued(office) == 0
        site.posts.clear()
        site.statuses[:] = statuses
        login = types.AuthenticationInfo(scheme="Bearer", credentials="SECRET-1")
        config = types.TaskPushNotificationConfig(task_id=id, id="h", url=hook, token="SECRET-2", authentication=login)
        created = await client.create_task_push_notification_config(config)
        await eventually(lambda: is_idle(office))
        assert [status for status, _, _ in site.posts] == statuses
        _, headers, post = site.posts[-1]
        assert (headers["Authorization"], headers["X-A2A-Notification-Token"]) == ("Bearer SECRET-1", "SECRET-2")
        assert post["task"]["artifacts"][0]["parts"] == [{"text": "Done."}]

        getting = types.GetTaskPushNotificationConfigRequest(task_id=id, id="h")
        listing = types.ListTaskPushNotificationConfigsRequest(task_id=id)
        assert await client.get_task_push_notification_config(getting) == created
        assert list((await client.list_task_push_notification_configs(listing)).configs) == [created]
        assert b"SECRET" not in b"".join([each.data async for each in streams.scan(subjects.METADATA, ">")])
        deleting = types.DeleteTaskPushNotificationConfigRequest(task_id=id, id="h")
        await client.delete_task_push_notification_config(deleting)
        with pytest.raises(errors.TaskNotFoundError):
            await client.get_task_push_notification_config(getting)
        config.token = "two\r\nlines"
        with pytest.raises(errors.InvalidParamsError, match="printable"):
            await client.create_task_push_notification_config(config)

    await client.create_task_push_notification_config(types.TaskPushNotificationConfig(task_id=id, url=hook))
    await eventually(lambda: is_idle(office))
    assert await streams.subjects(subjects.METADATA, subjects.metadata("me", id, "webhook.*"))
    await Retention(office.runtime.deployment, time.time_ns() // 1000).remove([TaskId("me", id)])
    assert await streams.subjects(subjects.METADATA, subjects.metadata("me", id, ">")) == []
