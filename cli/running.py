"""`remit run` and `remit follow`."""

import asyncio
import secrets

from ..base.errors import RemitError
from ..base.json import Json
from ..events.ids import checked_id
from ..events.values import FINAL_STATES
from . import inputs, mission_view, output
from .client import Client
from .displays import Display, LiveDisplay, PlainDisplay
from .following import MissionFollower, is_interactive
from .invocation import INTERRUPTED, Invocation
from .sanitize import as_json
from .session import with_client
from .stopping import absorb_signal


def run(invocation: Invocation, id: str | None, request: Json | None, *, waits: bool) -> int:
    """Submits `request`, if there is one, and follows the mission. Returns the exit code."""
    may_exist = request is not None and id is not None
    id = secrets.token_hex(5) if id is None else checked_id(id)
    asks = is_interactive() and not (waits or invocation.json)

    async def work(client: Client) -> int:
        nonlocal request, may_exist  # A second attempt must not take the first one's mission for an old one.
        display = display_for(invocation)
        request = request and await inputs.fitted_through(client, request)
        if request and may_exist and await _exists(client, id):
            await client.request("submit", id=id, **request)  # Refused, unless this is that mission's request again.
            display.notice(f"Mission {id} already existed, so nothing new was started. Another --id starts a new one.")
            request = None
        may_exist = False
        follower, interrupted = MissionFollower(client, id, display), False
        try:
            await follower.follow(await follower.open(request), asks=asks, waits=waits)
        except asyncio.CancelledError:
            absorb_signal()
            interrupted = True
        except RemitError as error:
            if display.mission is None:
                raise
            raise RemitError(error.code, f"{error.message}; `{invocation.command('follow', id)}` resumes") from None
        finally:
            display.close()
        if (mission := display.mission) is None:
            _say_how_to_follow(invocation, id, "was not confirmed yet, but may be under way")
            return INTERRUPTED
        report(invocation, mission, client, is_shown=asks)
        if interrupted and mission["state"] not in FINAL_STATES:
            return INTERRUPTED
        return 0 if mission["state"] == "completed" else 1

    runs = (request["agent"],) if request and request["agent"] else ()
    return with_client(invocation, work, runs=runs, resumes=request is None)


async def _exists(client: Client, id: str) -> bool:
    try:
        return bool(await client.request("get", id=id))
    except RemitError as error:
        if error.code != "not_found":
            raise
        return False


def display_for(invocation: Invocation, *, is_brief: bool = False) -> Display:
    if invocation.json:
        return Display()
    return LiveDisplay(is_brief=is_brief) if output.console(stderr=True).is_interactive else PlainDisplay()


def report(invocation: Invocation, mission: Json, client: Client, *, is_shown: bool) -> None:
    if invocation.json:
        print(as_json(mission), flush=True)
        return
    print_answer(invocation, mission)
    if mission["state"] in FINAL_STATES:
        tokens, id = mission_view.spent(mission), mission["id"]
        output.say(
            "\n", output.line(f"{mission['state']} · {tokens} · {invocation.command('show', id)}", "dim"), stderr=True
        )
        return
    mission_view.print_waiting(invocation, mission, with_panels=not is_shown, stderr=True)
    kept = "is waiting" if mission["state"] == "input_required" else "is kept" if client.broker == "own" else "goes on"
    _say_how_to_follow(invocation, mission["id"], kept)
    if client.broker == "own":
        up = Invocation(invocation.config).command("up")
        output.say(
            output.line(f"Nothing is left running: that starts Remit again, and so does `{up}`.", "dim"), stderr=True
        )


def print_answer(invocation: Invocation, mission: Json) -> None:
    """Where a workflow names one field as its answer, that is shown, and not the whole state."""
    result = mission["result"] or {}
    if isinstance(data := result.get("data"), dict) and result.get("text") and result["text"] in data.values():
        mission = mission | {"result": result | {"data": None}}
    mission_view.print_outcome(invocation, mission)


def _say_how_to_follow(invocation: Invocation, id: str, state: str) -> None:
    following = output.line(invocation.command("follow", id), "bold")
    output.say(f"Mission {id} {state}. Pick it up again with:\n  ", following, stderr=True)
