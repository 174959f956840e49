"""Every version opens what every earlier one stored. If one of these fails, change the code and never the sample."""

import json
import re
import typing

import pytest
from formats.sampling import CLERK, CLERK_SCRIPT, FOLDER, NOTE, OPEN_MISSION, shown
from msgspec import json as stored_json
from support.model_server import say

from remit.actors.messaging.bus import SealedCommand
from remit.actors.messaging.commands import AnyCommand
from remit.broker import subjects
from remit.broker.backup.archive import ArchivedMessage, read_archive
from remit.broker.keys.wrapping import Wrapping
from remit.events.crypto.signing import Roots
from remit.events.types import EVENT_TYPES
from remit.projections.audit.export_file import load_export
from remit.projections.audit.verify import verify

SAMPLES = sorted(FOLDER.glob("sample-*"))


def cut_to(found, expected):
    """Later versions may show more fields."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {name: cut_to(found[name], expected[name]) for name in expected if name in found}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return [*map(cut_to, found, expected)]
    return found


def read(sample, name):
    return json.loads((sample / name).read_text())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
async def test_a_sample_is_restored_shown_as_it_was_and_finished(team, sample, monkeypatch):
    secrets, expected = read(sample, "secrets.json"), read(sample, "expected.json")
    monkeypatch.setenv("REMIT_KEY", secrets["key"])
    team.configure(CLERK | {"router": 'handoffs = { clerk = "auto" }'}, NOTE)
    team.scripts["clerk"] = CLERK_SCRIPT
    env = team.environment() | {"REMIT_KEY": secrets["key"]}
    status, _, errors = await team.remit("restore", sample / "backup", "--moved", env=env)
    assert status == 0, errors
    runtime = await team.here()
    assert cut_to(await shown(team, runtime), expected) == expected
    checked = await verify(runtime.deployment, checkpoint=(sample / "checkpoint").read_bytes())
    assert checked["checkpoint"]["tasks"] and checked["damaged"] == expected["verify"]["damaged"]
    export = load_export((sample / "export").read_bytes(), checked["root"])
    assert export.tasks["t1"][-1].events[-1].content.text == "Done." and export.definitions and export.blobs
    assert await runtime.deployment.tokens.user_of(secrets["token"]) == secrets["user"]
    assert (await runtime.deployment.directory.roster()).get("me").concurrency == 8
    assert await runtime.deployment.streams.last(subjects.TIMERS, subjects.timer("lead"))
    assert (await team.request("schedule_get", id="later"))["objective"] == "Go."

    await team.request("approve", id=OPEN_MISSION, proposal="t1.p1")
    assert (await team.completed(OPEN_MISSION))["result"]["text"] == "Noted."
    assert (team.ledger, len(team.model.requests)) == ([["kept"]], 1)

    # A conversation that was handed off goes on at its current agent.
    team.scripts["clerk"] = lambda _: say("Again.")
    await team.submit("router", id="follows-again", conversation="c")
    assert [task["agent"] for task in (await team.completed("follows-again"))["tasks"]] == ["router", "clerk"]
    assert "Noted." in json.dumps(team.requests("clerk")[-1]) and not team.requests("router")


def types_in(sample):
    root = Roots(read(sample, "secrets.json")["key"]).wrapping
    with (sample / "backup").open("rb") as file:
        messages = [frame for frame in read_archive(file, root) if isinstance(frame, ArchivedMessage)]
    latest = {message.subject: message.data for message in messages}

    def unwrap(above, subject):
        return above.unwrap(stored_json.decode(latest[subject], type=Wrapping).sealed, subject)

    for message in messages:
        if message.subject.startswith("remit.log."):
            yield from re.findall(r'"type":"(\w+/\d+)"', message.data.decode())
        elif message.stream in (subjects.CONTROL, subjects.TIMERS):
            to = (parcel := stored_json.decode(message.data, type=SealedCommand)).to
            key = unwrap(unwrap(root, subjects.user_key(to.user)), subjects.mission_key(to.user, to.mission))
            yield json.loads(key.open(parcel.sealed, f"letter {to} {parcel.id}"))["type"]


def test_every_event_and_letter_type_is_in_a_sample():
    today = {kind.__struct_config__.tag for kind in (*EVENT_TYPES, *typing.get_args(AnyCommand))}
    sampled = {tag for sample in SAMPLES for tag in types_in(sample)}
    assert today - sampled == set(), "add these to the scenario in make_sample.py, and run it"
    assert sampled - today == set(), "a stored type must stay readable for ever"
