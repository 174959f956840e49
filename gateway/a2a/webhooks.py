"""A task's push notification configs, as clients set and read them."""

import secrets

from a2a import types as a2a
from a2a.utils.errors import InvalidParamsError, PushNotificationNotSupportedError, TaskNotFoundError
from msgspec import json

from ...broker import subjects
from ...events.ids import TaskId
from ..context import ServerContext
from .outbound import check_webhook_address
from .records import Pushed, Webhook, WebhookWatch, digest

MAX_WEBHOOKS = 10
_MAX_CHARS = 4096


class Webhooks:
    """Checks, stores, lists and deletes the push notification configs of tasks."""

    def __init__(self, gateway: ServerContext) -> None:
        self._deployment, self._settings = gateway.runtime.deployment, gateway.settings.a2a

    def require_push(self) -> None:
        if not self._settings.push:
            raise PushNotificationNotSupportedError

    async def checked(self, config: a2a.TaskPushNotificationConfig, *, legacy: bool) -> Webhook:
        self.require_push()
        login = config.authentication
        url, *headers = [text.strip() for text in (config.url, config.token, login.scheme, login.credentials)]
        if any(len(text) > _MAX_CHARS for text in (config.id, url, *headers)):
            raise InvalidParamsError(f"each field of a push notification config has at most {_MAX_CHARS} characters")
        if not all(text.isascii() and text.isprintable() for text in headers):
            raise InvalidParamsError("a webhook's token and authentication go into headers, so must be printable ASCII")
        await check_webhook_address(url, self._settings.allow_private)
        token, scheme, credentials = headers
        return Webhook(config.id or digest(url), url, token, scheme, credentials, legacy, secrets.token_hex(8))

    async def set(self, task: TaskId, webhook: Webhook) -> a2a.TaskPushNotificationConfig:
        if sum(other.id != webhook.id for other in await self.all(task)) >= MAX_WEBHOOKS:
            raise InvalidParamsError(f"a task has at most {MAX_WEBHOOKS} push notification configs")
        watch = WebhookWatch(1, task, digest(webhook.id), webhook.serial)
        await self._deployment.metadata.put(task, watch.name, webhook)
        await self._deployment.streams.store(subjects.PUSH, json.encode(watch), webhook.serial)
        return _shown(task, webhook)

    async def get(self, task: TaskId, id: str) -> a2a.TaskPushNotificationConfig:
        if found := next((config for config in await self.all(task) if config.id == id), None):
            return found
        raise TaskNotFoundError("the task has no such push notification config")

    async def all(self, task: TaskId) -> list[a2a.TaskPushNotificationConfig]:
        return [_shown(task, webhook) for webhook in await self._deployment.metadata.all(task, Webhook)]

    async def delete(self, task: TaskId, id: str) -> None:
        for kind in (Webhook, Pushed):
            await self._deployment.metadata.remove(task, digest(id), kind)


def _shown(task: TaskId, webhook: Webhook) -> a2a.TaskPushNotificationConfig:
    config = a2a.TaskPushNotificationConfig(id=webhook.id, task_id=task.mission, url=webhook.url, token=webhook.token)
    if webhook.scheme:
        config.authentication.scheme = webhook.scheme
    return config
