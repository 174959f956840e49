"""Why something failed. Live messages carry no content, so that comes from the mission's log."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...base.errors import RemitError
from ...base.json import Json
from ...client.over_nats import NatsClient

_REASON_CHARS = 300
_SELF_EXPLAINING = ("ok", "settled", "rejected", "expired")


def reason_in(event: Mapping[str, Any]) -> str:
    """Return why a failure event failed. It is empty for other events, and for one without its content."""
    text = (event.get("content") or {}).get(_reason_key(event)) or ""
    return text if len(text) <= _REASON_CHARS else text[:_REASON_CHARS] + "…"


class FailureReasons:
    """Adds to live messages the reasons for their failures.

    It reads each part of the mission's log once, and none until something fails.
    """

    def __init__(self, client: NatsClient, id: str) -> None:
        self._client, self._id = client, id
        self._after: str | None = None
        self._found: dict[tuple[object, ...], str] = {}

    async def added_to(self, step: Json) -> Json:
        for event in step["events"]:
            if key := _reason_key(event):
                if (place := _place(step | event)) not in self._found:
                    await self._read_on()
                event["content"] = {key: self._found.pop(place, "")}
        return step

    async def _read_on(self) -> None:
        with suppress(RemitError):  # The failure is then shown without its reason.
            async for page in self._client.log.pages(None, id=self._id, after=self._after):
                for event in page["events"]:
                    self._after = event["cursor"]
                    if _reason_key(event):
                        self._found[_place(event)] = reason_in(event)


def _reason_key(event: Mapping[str, Any]) -> str:
    match event:
        case {"type": "call_finished", "outcome": outcome} if outcome not in _SELF_EXPLAINING:
            return "text"
        case {"type": "model_failed"}:
            return "text"
        case {"type": "guardrail_ruled", "verdict": "warn" | "redact"}:
            return "reason"
        case _:
            return ""


def _place(event: Mapping[str, Any]) -> tuple[object, ...]:
    return event["task"], event["position"], event["type"], event.get("call") or "", event.get("guardrail")
