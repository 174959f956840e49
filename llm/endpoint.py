"""What a model's settings add to each request, whatever its protocol: credentials, headers and body fields."""

import os
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from ..base.json import Json
from .cloud_addresses import CLOUDS
from .cloud_sign_in import SIGN_IN_FAILED, CloudSignIn
from .failures import Failure
from .model import ModelError
from .settings import ModelSettings

# A shorter value, such as a flag, is no secret and would be found inside ordinary words.
_SHORTEST_SECRET = 8


class Outgoing(NamedTuple):
    """A request that is ready to be posted."""

    url: str
    body: bytes
    headers: dict[str, str]


class Endpoint:
    """Completes a dialect's requests for one configured server. Raises ModelError if a variable is not set."""

    def __init__(self, settings: ModelSettings, key: str, headers: Mapping[str, str]) -> None:
        self._settings = settings
        self._extra = {name: _read(variable, name, settings) for name, variable in settings.headers_env.items()}
        every = (*headers.items(), *_key_headers(settings, key).items(), *self._extra.items())
        self.headers = {name.lower(): value for name, value in every}
        """Those of every request. A configured one replaces Remit's own."""
        has_credentials = not self.headers.keys().isdisjoint(("authorization", "api-key", "x-api-key"))
        self._sign_in = CloudSignIn(settings) if settings.provider in CLOUDS and not has_credentials else None

    async def prepare(self, url: str, body: Json) -> Outgoing:
        """Raises Failure if the cloud's library cannot sign in."""
        settings = self._settings
        body = _merged(body, settings.extra_body)
        if settings.provider == "vertex" and settings.protocol == "messages":
            url = f"{settings.url}/models/{quote(body.pop('model'), safe='@')}:streamRawPredict"
            body.setdefault("anthropic_version", self.headers["anthropic-version"])
        data = msgspec.json.encode(body)
        return Outgoing(url, data, await self._sign_in.headers_for(url, data) if self._sign_in else {})

    def explained(self, failure: Failure, sent: Outgoing) -> Failure:
        """The failure as users may see it: without the secrets that the server echoed."""
        if self._sign_in and failure.code == "model_key_refused":
            return Failure(SIGN_IN_FAILED, f"refused the credentials that {self._sign_in.library} found")
        for value in (*self._extra.values(), *sent.headers.values()):
            if len(secret := value.rpartition(" ")[2]) >= _SHORTEST_SECRET:
                failure.quote = failure.quote.replace(secret, "[secret]")
        return failure


def _key_headers(settings: ModelSettings, key: str) -> dict[str, str]:
    if not key:
        return {}
    is_messages = (settings.protocol == "messages") if settings.protocol else settings.provider == "anthropic"
    is_azure_host = (urlsplit(settings.url).hostname or "").endswith(".azure.com")
    if settings.provider == "azure" or (is_messages and is_azure_host):
        return {"api-key": key, "x-api-key": key} if is_messages else {"api-key": key}
    # Other servers of Anthropic's protocol take one header or the other.
    both = is_messages and not settings.is_preset_url and settings.provider not in CLOUDS
    return {"Authorization": f"Bearer {key}"} | ({"x-api-key": key} if both else {})


def _read(variable: str, header: str, settings: ModelSettings) -> str:
    value = os.environ.get(variable, "").strip()
    if value and value.isascii() and value.isprintable():
        return value
    problem = "holds characters that no header has" if value else "is not set"
    message = f"model {settings.model} takes its header {header} from the variable {variable}, which {problem}"
    raise ModelError("model_key_missing", message)


def _merged(body: Json, extra: Json) -> Json:
    merged = dict(body)
    for name, value in extra.items():
        own = body.get(name)
        merged[name] = _merged(own, value) if isinstance(own, dict) and isinstance(value, dict) else value
    return merged
