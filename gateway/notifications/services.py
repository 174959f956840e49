"""Mail, Slack, Teams and the other services that Apprise speaks to."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from ...base.errors import RemitError
from ...config.notifications import NotificationSettings

if TYPE_CHECKING:
    from apprise import Apprise

AT_ONCE = 2
_ADDRESS, _SOMEONE = "{email}", "someone@example.com"


class Service:
    """One configured service. It sends on threads of its own, so that one which hangs holds up no other work."""

    def __init__(self, name: str, settings: NotificationSettings) -> None:
        """Raises RemitError "config"."""
        self.name, self.settings, self._url = name, settings, settings.url()
        self.is_personal = _ADDRESS in self._url
        """Whether each person gets their own message."""
        self.kind = str(self._client(_SOMEONE)[0].service_name)
        self._threads = ThreadPoolExecutor(AT_ONCE, f"notifications-{name}")

    def reaches(self, email: str) -> bool:
        """Whether a message can be addressed to exactly this person."""
        return not self.is_personal or self._client_for(email) is not None

    async def send(self, title: str, body: str, email: str) -> bool:
        """Returns whether the service took it."""

        def send() -> bool:
            client = self._client_for(email)
            return bool(client and client.notify(body, title, body_format="text"))

        return await asyncio.get_running_loop().run_in_executor(self._threads, send)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _client_for(self, email: str) -> "Apprise | None":
        """Apprise reads `o'brien@…` in a URL as a name and the address `brien@…`, which is somebody else's."""
        client = self._client(_SOMEONE)
        if not self.is_personal:
            return client
        name, _, domain = email.rpartition("@")
        try:
            email = f"{name}@{domain.encode('idna').decode()}"
            if not (name and name.isascii()):
                return None
            service: Any = client[0]
            if service.service_name == "E-Mail" and (False, _SOMEONE) in service.targets:
                service.targets[service.targets.index((False, _SOMEONE))] = (False, email)
                return client
            client = self._client(email)
        except (UnicodeError, RemitError):
            return None
        return client if "'" not in name and email.lower() in unquote(client[0].url()).lower() else None

    def _client(self, email: str) -> "Apprise":
        try:
            from apprise import Apprise, AppriseAsset
        except ImportError:
            hint = "run `pip install '.[notifications]'` in Remit's checkout"
            raise RemitError("config", f"[notifications] needs the extra remit[notifications]: {hint}") from None
        # Its own pictures and links would be fetched from the internet.
        plain: dict[str, Any] = {"app_url": "", "image_url_mask": "", "image_url_logo": "", "image_path_mask": ""}
        client = Apprise(asset=AppriseAsset(app_id="Remit", app_desc="Remit", async_mode=False, **plain))
        if not client.add(self._url.replace(_ADDRESS, quote(email, safe=""))) or len(client) != 1:
            example = "mailtos://USER:PASSWORD@HOST?from=SENDER&to={email}"
            raise RemitError("config", f"{self.settings.url_env.strip()} is not one URL of Apprise, such as {example}")
        return client
