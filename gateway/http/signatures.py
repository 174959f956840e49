"""Checks a webhook's request as its sender signs it: by Standard Webhooks, or as GitHub, Stripe or Slack do."""

import base64
import hashlib
import hmac
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl

from msgspec import json

from ...actors.schedules.records import Signature
from ...base.errors import RemitError
from ...base.json import Json, parse_json

_TOLERANCE_SECONDS = 300

Headers = Mapping[str, str]


class SignedRequest(NamedTuple):
    """What a request with the right signature holds. Its sender's repeats have the same `id`."""

    id: str
    payload: bytes
    answer: Json | None = None
    """Set if the sender only tests the address, and wants this back."""


def verified(signature: Signature, secret: str, headers: Headers, body: bytes) -> SignedRequest:
    """Raises RemitError "unauthorized"."""
    return _CHECKS[signature](secret, headers, body)


def wrong_signature() -> RemitError:
    return RemitError("unauthorized", "the signature is missing, or is not that of a webhook at this address")


def standard_signature(key: bytes, id: str, timestamp: str, body: bytes) -> str:
    signed = f"{id}.{timestamp}.".encode(errors="replace") + body
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


def _standard(secret: str, headers: Headers, body: bytes) -> SignedRequest:
    id, sent, given = (headers.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    _require(standard_signature(key, id, sent, body), given.split() if id and id.isascii() else (), sent)
    return SignedRequest(id, body)


def _github(secret: str, headers: Headers, body: bytes) -> SignedRequest:
    """Neither a time nor the delivery's id is signed, so only the body tells a repeat."""
    _require(f"sha256={_hex(secret, '', body)}", [headers.get("X-Hub-Signature-256", "")], None)
    payload = _form(body).get("payload", "").encode() if _is_form(body) else body
    return SignedRequest(_digest(body), payload, {} if headers.get("X-GitHub-Event") == "ping" else None)


def _stripe(secret: str, headers: Headers, body: bytes) -> SignedRequest:
    parts = [each.strip() for each in headers.get("Stripe-Signature", "").split(",")]
    sent = next((each[2:] for each in parts if each.startswith("t=")), "")
    _require(f"v1={_hex(secret, f'{sent}.', body)}", parts, sent)
    return SignedRequest(str(_fields(body).get("id") or _digest(body)), body)


def _slack(secret: str, headers: Headers, body: bytes) -> SignedRequest:
    sent = headers.get("X-Slack-Request-Timestamp", "")
    _require(f"v0={_hex(secret, f'v0:{sent}:', body)}", [headers.get("X-Slack-Signature", "")], sent)
    fields: Json = _form(body) if _is_form(body) else _fields(body)
    if isinstance(fields.get("payload"), str):  # A button or a shortcut.
        fields = _fields(fields["payload"].encode())
    fields.pop("token", None)  # An older secret of the app, which no model should see.
    is_test = fields.get("type") == "url_verification" or "ssl_check" in fields
    answer = {"challenge": fields.get("challenge")} if is_test else None
    return SignedRequest(str(fields.get("event_id") or _digest(body)), json.encode(fields), answer)


_CHECKS: dict[Signature, Callable[[str, Headers, bytes], SignedRequest]] = {
    "standard": _standard,
    "github": _github,
    "stripe": _stripe,
    "slack": _slack,
}


def _require(expected: str, given: Iterable[str], sent: str | None) -> None:
    if not any(hmac.compare_digest(expected, each) for each in given if each.isascii()):
        raise wrong_signature()
    if sent is not None and not (
        re.fullmatch(r"[0-9]{1,12}", sent) and abs(time.time() - int(sent)) <= _TOLERANCE_SECONDS
    ):
        raise RemitError("unauthorized", "the request's timestamp is more than 5 minutes from now")


def _hex(secret: str, start: str, body: bytes) -> str:
    return hmac.digest(secret.encode(), start.encode(errors="replace") + body, "sha256").hex()


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def _is_form(body: bytes) -> bool:
    """By the body, which is signed, and not by a header."""
    return re.match(rb"\w+=", body) is not None


def _form(body: bytes) -> dict[str, str]:
    return dict(parse_qsl(body.decode(errors="replace")))


def _fields(body: bytes) -> Json:
    with suppress(RemitError):
        if isinstance(found := parse_json(body.decode(errors="replace"), "the body"), dict):
            return found
    raise RemitError("bad_json", "the body is no JSON object of at most 32 levels")
