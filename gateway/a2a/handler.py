"""The protocol's eleven operations."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, contextmanager

from a2a import types as a2a
from a2a.server.context import ServerCallContext as Context
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.utils import errors
from a2a.utils.task import validate_history_length, validate_page_size

from ...api.mission_replies import Mission
from ...base.errors import RemitError
from ...events.ids import TaskId, is_id
from ...events.policy.rights import Rights
from ...events.values import FINAL_STATES
from ...projections.queries import MissionSearch
from ..context import ServerContext
from .cards import OUTPUT_MODES, signed_card
from .key import CardKey
from .records import A2aCall, conversation_of
from .sending import Sending, find, task_id_for
from .status import AT_REST
from .streaming import Drafts, drafts_of, next_status, updates
from .tasks import INLINE_BYTES, A2aTasks
from .webhooks import Webhooks

_ACCEPTABLE = {*OUTPUT_MODES, "text", "text/markdown", "text/*", "application/*", "*/*", "*"}
_ERRORS: dict[str, type[errors.A2AError]] = {
    **dict.fromkeys(("bad_request", "bad_json", "too_deep", "too_large", "not_found"), errors.InvalidParamsError),
    "forbidden": errors.InvalidRequestError,
    "conflict": errors.UnsupportedOperationError,
}


@contextmanager
def _answering(context: Context) -> Generator[A2aCall]:
    try:
        yield context.state["auth"]
    except RemitError as error:
        raise _ERRORS.get(error.code, errors.InternalError)(error.message, {"code": error.code}) from None


class A2aHandler(RequestHandler):
    """Carries out each A2A operation on the caller's missions. The SDK's routes call it."""

    def __init__(self, gateway: ServerContext, key: CardKey, tasks: A2aTasks) -> None:
        self._gateway, self._key, self._tasks, self._webhooks = gateway, key, tasks, Webhooks(gateway)
        self._sending = Sending(gateway, tasks, self._webhooks)

    @validate_request_params
    async def on_message_send(self, params: a2a.SendMessageRequest, context: Context) -> a2a.Task:
        with _answering(context) as call:
            history, mission = _history(params.configuration), await self._send(params, context)
            while not (params.configuration.return_immediately or mission["state"] in AT_REST):
                mission = await next_status(call, mission)
            return await self._tasks.view(mission, history=history)

    @validate_request_params
    async def on_message_send_stream(self, params: a2a.SendMessageRequest, context: Context) -> AsyncGenerator[Event]:
        with _answering(context) as call:
            if not is_id(id := task_id_for(call, params.message)):
                raise errors.TaskNotFoundError
            async with drafts_of(self._gateway, call.task(id)) as drafts:
                history, mission = _history(params.configuration), await self._send(params, context)
                yield (task := await self._tasks.view(mission, history=history))
                if mission["state"] in AT_REST:
                    # A 0.3 client looks for the event that is marked as final.
                    yield a2a.TaskStatusUpdateEvent(task_id=id, context_id=task.context_id, status=task.status)
                    return
                async with aclosing(updates(self._tasks, call, mission, task.context_id, drafts)) as events:
                    async for event in events:
                        yield event

    @validate_request_params
    async def on_subscribe_to_task(self, params: a2a.SubscribeToTaskRequest, context: Context) -> AsyncGenerator[Event]:
        with _answering(context) as call:
            if (mission := await find(call, params.id))["state"] in FINAL_STATES:
                raise errors.UnsupportedOperationError(f"the task has ended as {mission['state']}; get it instead")
            yield (task := await self._tasks.view(mission))
            # No drafts, since this client may have missed how the text began.
            async with aclosing(updates(self._tasks, call, mission, task.context_id, Drafts())) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: Context) -> a2a.Task:
        with _answering(context) as call:
            return await self._tasks.view(await find(call, params.id), history=_history(params))

    @validate_request_params
    async def on_list_tasks(self, params: a2a.ListTasksRequest, context: Context) -> a2a.ListTasksResponse:
        with _answering(context) as call:
            history, size = _history(params), params.page_size if params.HasField("page_size") else 50
            validate_page_size(size)
            if params.status not in a2a.TaskState.values():
                raise errors.InvalidParamsError("status is not a task state")
            wanted = MissionSearch(
                call.caller.id,
                call.agent.name,
                a2a.TaskState.Name(params.status).removeprefix("TASK_STATE_").lower() if params.status else None,
                conversation_of(params.context_id) if params.context_id else None,
                params.status_timestamp_after.ToMicroseconds() or None,
            )
            try:
                missions, next, total = await self._gateway.views.search(wanted, limit=size, after=params.page_token)
            except RemitError as error:
                if error.code != "bad_request":
                    raise
                raise errors.InvalidParamsError("pageToken is not a nextPageToken of this list") from None
            room = INLINE_BYTES // (len(missions) or 1) if params.include_artifacts else None
            tasks = [await self._tasks.view(mission, history=history, room=room) for mission in missions]
            return a2a.ListTasksResponse(tasks=tasks, next_page_token=next, page_size=size, total_size=total)

    @validate_request_params
    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: Context) -> a2a.Task:
        with _answering(context) as call:
            await find(call, params.id)
            mission = await self._gateway.client(call.caller.id).cancel(id=params.id)
            if mission["state"] != "canceled":
                raise errors.TaskNotCancelableError(f"the task has ended as {mission['state']}")
            return await self._tasks.view(mission)

    @validate_request_params
    async def on_create_task_push_notification_config(
        self, params: a2a.TaskPushNotificationConfig, context: Context
    ) -> a2a.TaskPushNotificationConfig:
        with _answering(context) as call:
            task = await self._pushed_task(call, params.task_id)
            return await self._webhooks.set(task, await self._webhooks.checked(params, legacy=_is_legacy(context)))

    @validate_request_params
    async def on_get_task_push_notification_config(
        self, params: a2a.GetTaskPushNotificationConfigRequest, context: Context
    ) -> a2a.TaskPushNotificationConfig:
        with _answering(context) as call:
            return await self._webhooks.get(await self._pushed_task(call, params.task_id), params.id)

    @validate_request_params
    async def on_list_task_push_notification_configs(
        self, params: a2a.ListTaskPushNotificationConfigsRequest, context: Context
    ) -> a2a.ListTaskPushNotificationConfigsResponse:
        with _answering(context) as call:
            configs = await self._webhooks.all(await self._pushed_task(call, params.task_id))
            return a2a.ListTaskPushNotificationConfigsResponse(configs=configs)

    @validate_request_params
    async def on_delete_task_push_notification_config(
        self, params: a2a.DeleteTaskPushNotificationConfigRequest, context: Context
    ) -> None:
        with _answering(context) as call:
            await self._webhooks.delete(await self._pushed_task(call, params.task_id), params.id)

    async def on_get_extended_agent_card(
        self, params: a2a.GetExtendedAgentCardRequest, context: Context
    ) -> a2a.AgentCard:
        with _answering(context) as call:
            Rights(call.caller.id, call.caller.user, ()).check_agent(call.agent.name)
            return signed_card(call.agent, call.base, self._key, push=self._gateway.settings.a2a.push, extended=True)

    async def _send(self, params: a2a.SendMessageRequest, context: Context) -> Mission:
        wishes, webhook = params.configuration, None
        if wishes.accepted_output_modes and not any(map(_can_produce, wishes.accepted_output_modes)):
            raise errors.ContentTypeNotSupportedError(f"results are {' or '.join(OUTPUT_MODES)}")
        if wishes.HasField("task_push_notification_config"):
            webhook = await self._webhooks.checked(wishes.task_push_notification_config, legacy=_is_legacy(context))
        return await self._sending.send(context.state["auth"], params.message, context.state["headers"], webhook)

    async def _pushed_task(self, call: A2aCall, id: str) -> TaskId:
        self._webhooks.require_push()
        await find(call, id)
        return call.task(id)


def _history(params: a2a.SendMessageConfiguration | a2a.GetTaskRequest | a2a.ListTasksRequest) -> int | None:
    validate_history_length(params)
    return params.history_length if params.HasField("history_length") else None


def _is_legacy(context: Context) -> bool:
    """Whether the client speaks A2A 0.3, whose methods have names like `message/send`."""
    return "/" in context.state.get("method", "")


def _can_produce(mode: str) -> bool:
    return mode.partition(";")[0].strip().lower() in _ACCEPTABLE
