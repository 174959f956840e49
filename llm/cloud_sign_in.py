"""Credentials for one request, from a cloud's own library, which finds, keeps and refreshes them."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from .failures import Failure
from .settings import ModelSettings

SIGN_IN_FAILED = "model_sign_in_failed"


class _Signer(NamedTuple):
    headers_for: Callable[[str, bytes], dict[str, str]]
    """Takes a request's address and body. It may block."""
    outages: tuple[type[Exception], ...]
    """What it raises when the service that issues credentials is away."""


def _azure(_: ModelSettings) -> _Signer:
    from azure.core.exceptions import ServiceRequestError, ServiceResponseError
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    token = get_bearer_token_provider(DefaultAzureCredential(), "https://ai.azure.com/.default")
    return _Signer(lambda *_: {"Authorization": f"Bearer {token()}"}, (ServiceRequestError, ServiceResponseError))


def _bedrock(settings: ModelSettings) -> _Signer:
    from botocore import exceptions
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.session import Session

    if (credentials := Session().get_credentials()) is None:
        raise exceptions.NoCredentialsError
    service = "bedrock" if "bedrock-runtime" in settings.url else "bedrock-mantle"

    def headers_for(url: str, body: bytes) -> dict[str, str]:
        request = AWSRequest("POST", url, data=body)
        SigV4Auth(credentials.get_frozen_credentials(), service, settings.region).add_auth(request)
        return dict(request.headers.items())

    return _Signer(headers_for, (exceptions.ConnectionError, exceptions.HTTPClientError))


def _vertex(_: ModelSettings) -> _Signer:
    import google.auth
    from google.auth.exceptions import TransportError
    from google.auth.transport.requests import Request

    credentials = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
    transport = Request()

    def headers_for(url: str, _: bytes) -> dict[str, str]:
        headers: dict[str, str] = {}
        credentials.before_request(transport, "POST", url, headers)
        return headers

    return _Signer(headers_for, (TransportError,))


_LIBRARIES = {
    "azure": ("azure-identity", _azure),
    "bedrock": ("botocore", _bedrock),
    "vertex": ("google-auth", _vertex),
}


class CloudSignIn:
    """Signs one model's requests. The library is loaded at the first, and always runs off the event loop."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.library, self._make = _LIBRARIES[settings.provider]
        self._signer: _Signer | None = None
        # Calls that begin together share one refresh, and a slow one holds one thread.
        self._turn = asyncio.Lock()

    async def headers_for(self, url: str, body: bytes) -> dict[str, str]:
        """The headers that prove who sends this request. Raises Failure."""
        async with self._turn:
            return await asyncio.to_thread(self._sign, url, body)

    def _sign(self, url: str, body: bytes) -> dict[str, str]:
        try:
            self._signer = self._signer or self._make(self._settings)
            return self._signer.headers_for(url, body)
        except ImportError:
            install = f"pip install '.[{self._settings.provider}]'"
            cause = f"signs in through {self.library}, which is not installed; run {install} in Remit's checkout"
            raise Failure(SIGN_IN_FAILED, cause) from None
        except Exception as error:  # Each source of credentials has errors of its own.
            if self._signer and (isinstance(error, self._signer.outages) or getattr(error, "retryable", False)):
                cause = f"cannot be reached: {self.library} got no answer when it asked for credentials"
                raise Failure("model_unreachable", cause, retry=True) from None
            raise Failure(SIGN_IN_FAILED, f"got no credentials from {self.library}", str(error)) from None
