"""Turns the request of `schedule_add` or `schedule_edit` into the definition that is stored."""

import hashlib
import re
import time
from zoneinfo import ZoneInfo

from msgspec import json, structs, to_builtins

from ...actors.decisions.builtin_tools import AskedLimits
from ...actors.decisions.inputs import check_inputs, extract_files
from ...actors.intake.body import check_fields
from ...actors.schedules import records as r
from ...api.schedules import ScheduleAddRequest, ScheduleEditRequest
from ...base.errors import RemitError, suggestion
from ...base.text import is_blank, quoted
from ...base.zones import name_of
from ...broker import subjects
from ...events.definition import Card
from ...events.ids import checked_id
from ...events.policy.rights import Rights
from . import parse_time
from .caller import Caller

MAX_DEFINITION_BYTES = 64 * 1024
_STANDARD_SECRET = r"(whsec_)?([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"  # noqa: S105
_TRIGGERS = (
    "at",
    "every",
    "daily",
    "weekly",
    "cron",
    "subject",
    "webhook",
    "after_mission",
    "after_agent",
    "after_schedule",
)


def digest_of(request: ScheduleAddRequest) -> str:
    """A hash that is the same when the request is sent again, though `in 2 hours` then means another time."""
    return hashlib.sha256(
        json.encode(structs.replace(request, owner=None, limits=_limits(request)), order="sorted")
    ).hexdigest()


async def edited_definition(
    caller: Caller, request: ScheduleEditRequest, old: r.ScheduleDefinition
) -> r.ScheduleDefinition:
    """`old` with what the request gives, checked as a new schedule is."""
    kept = {name: getattr(old, name) for name in ("agent", "objective", "title", "inputs", "zone", "missed")}
    given = {name: value for name, value in structs.asdict(request).items() if value is not None}
    whole = ScheduleAddRequest(**kept | {"limits": to_builtins(old.limits)} | given)
    whole = structs.replace(whole, inputs=whole.inputs or None, limits=whole.limits or None)
    named, trigger = [name for name in _TRIGGERS if given.get(name, False) is not False], None
    if isinstance(old.trigger, r.OnWebhook) and named in ([], ["webhook"]):
        is_same = request.signature in (None, old.trigger.signature)
        secret = request.secret or (old.trigger.secret if is_same else "") or None
        whole = structs.replace(
            whole, webhook=True, signature=request.signature or old.trigger.signature, secret=secret
        )
    elif not (named or request.signature or request.secret):
        trigger = old.trigger
        if request.states:
            if not isinstance(trigger, r.OnEnd):
                raise _stray_states()
            trigger = structs.replace(trigger, states=request.states)
    elif named and named[0].startswith("after_") and isinstance(old.trigger, r.OnEnd):
        whole = structs.replace(whole, states=request.states or old.trigger.states)
    new = await definition_of(caller, whole, trigger)
    is_same_interval = (
        isinstance(new.trigger, r.Every)
        and isinstance(old.trigger, r.Every)
        and new.trigger.seconds == old.trigger.seconds
    )
    has_own_overlap = request.overlap is None and old.overlap != _usual_overlap(old.trigger)
    return structs.replace(
        new,
        trigger=old.trigger if is_same_interval else new.trigger,
        overlap=old.overlap if has_own_overlap else new.overlap,
        # What came before `created` triggers nothing, so it moves only when the schedule listens somewhere new.
        created=old.created if r.route_of(new.trigger) == r.route_of(old.trigger) else new.created,
        runner=old.runner,
        request=old.request,
    )


async def definition_of(
    caller: Caller, request: ScheduleAddRequest, trigger: r.Trigger | None = None
) -> r.ScheduleDefinition:
    """Check a request and make its definition. With `trigger`, the request names none."""
    if len(json.encode(request)) > MAX_DEFINITION_BYTES:
        raise RemitError("too_large", f"a schedule is at most {MAX_DEFINITION_BYTES:,} bytes, inputs included")
    if is_blank(request.objective):
        raise RemitError("bad_request", "the objective is blank")
    if request.title and is_blank(request.title):
        raise RemitError("bad_request", "the title is blank; write one, or leave it out")
    if not (zone := parse_time.read_zone(request.zone) if request.zone else name_of(caller.zone)):
        raise RemitError("bad_request", "this machine's time zone has no name; give a zone such as Europe/Berlin")
    now, card = time.time(), await _card(caller, request.agent)
    trigger = trigger or await _trigger(caller, request, ZoneInfo(zone), now)
    is_timed = isinstance(trigger, r.Once | r.Every | r.Cron)
    takes_payload = not is_timed and "trigger" in (card.input_schema or {}).get("properties", {})
    try:
        inputs = extract_files(request.inputs)[0]
        check_inputs(card, "", (inputs or {}) | {"trigger": ""} if takes_payload else inputs)
    except RemitError as error:
        raise RemitError("bad_request", error.message) from None
    return r.ScheduleDefinition(
        agent=card.name,
        objective=check_fields({"objective": request.objective}).objective,
        trigger=trigger,
        zone=zone,
        overlap=request.overlap or _usual_overlap(trigger),
        missed=request.missed,
        created=now,
        clock=int(now * 1e6),
        device=caller.deployment.writer.device,
        title=(request.title or "").strip(),
        inputs=request.inputs,
        limits=_limits(request),
        request=digest_of(request) if request.key else "",
    )


def _usual_overlap(trigger: r.Trigger) -> r.Overlap:
    return "skip" if isinstance(trigger, r.Once | r.Every | r.Cron) else "queue"


def _stray_states() -> RemitError:
    return RemitError("bad_request", "'states' go with after_mission, after_agent or after_schedule")


def _limits(request: ScheduleAddRequest) -> AskedLimits | None:
    return None if request.limits is None else AskedLimits(**request.limits)


async def _trigger(caller: Caller, request: ScheduleAddRequest, zone: ZoneInfo, now: float) -> r.Trigger:
    if (request.signature or request.secret) and not request.webhook:
        raise RemitError("bad_request", "'signature' and 'secret' go with 'webhook'")
    if len(given := [name for name in _TRIGGERS if getattr(request, name)]) != 1:
        raise RemitError("bad_request", f"give exactly one of {', '.join(_TRIGGERS)}")
    kind, text, states = given[0], getattr(request, given[0]), request.states or ("completed",)
    if request.states and not kind.startswith("after_"):
        raise _stray_states()
    match kind:
        case "at":
            return r.Once(parse_time.read_moment(text, zone, now))
        case "every":
            return r.Every(seconds := parse_time.read_interval(text), int(now) + seconds)
        case "daily" | "weekly" | "cron":
            return r.Cron(
                {"daily": parse_time.read_daily, "weekly": parse_time.read_weekly, "cron": parse_time.read_cron}[kind](
                    text
                )
            )
        case "subject":
            prefix = subjects.trigger(caller.id, "")
            return r.OnSubject(checked_id(text.removeprefix(prefix), f"subject: it is {prefix}NAME, and the name"))
        case "webhook":
            return _webhook(request.signature or "standard", request.secret)
        case "after_mission":
            return r.OnEnd(states, mission=checked_id(text, kind))
        case "after_agent":
            return r.OnEnd(states, agent=(await _card(caller, text)).name)
        case _:
            return r.OnEnd(states, schedule=checked_id(text, kind))


def _webhook(signature: r.Signature, secret: str | None) -> r.OnWebhook:
    if secret is None:
        if signature in ("stripe", "slack"):
            raise RemitError("bad_request", f"give the signing secret that {signature.title()} shows for this endpoint")
        return r.OnWebhook(signature)
    if not re.fullmatch(r"[!-~]{16,200}", secret := secret.removeprefix("\ufeff").strip()):
        raise RemitError("bad_request", "secret: expected 16 to 200 ASCII characters without spaces")
    if signature == "standard" and not re.fullmatch(_STANDARD_SECRET, secret):
        raise RemitError("bad_request", "secret: expected whsec_ and then base64; or else name its 'signature'")
    return r.OnWebhook(signature, secret)


async def _card(caller: Caller, name: str) -> Card:
    rights = Rights(caller.id, caller.user, ())
    cards = {card.name: card for card in await caller.deployment.directory.cards() if rights.has_agent(card.name)}
    if card := cards.get(name) or next((c for c in cards.values() if c.name.casefold() == name.casefold()), None):
        return card
    raise RemitError("not_found", f"there is no agent {quoted(name)}; {suggestion(name, cards)}")
