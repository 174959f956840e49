import codecs
import json
import random

import pytest
from support.model_server import call, say, to

from remit.broker.stores.journal import replay
from remit.events.crypto.signing import Roots
from remit.events.ids import TaskId
from remit.projections.audit.export import export_mission
from remit.projections.audit.export_file import load_export, verify_export

ID = TaskId("me", "m")
INPUTS = {"a": {"file": {"name": "a.csv", "text": "total\n7\n"}}}


@pytest.fixture
async def team(team):
    team.configure({"lead": 'delegates = { helper = "auto" }', "helper": ""})
    team.scripts["lead"] = [call(to("helper")), say("The secret answer.")]
    return team


async def test_a_client_without_the_key_exports_and_anyone_verifies_offline(team):
    # The large objective is a blob, and makes an export whose chunks come from two `serve` processes.
    runtime, _ = await team.here(), await team.here(worker=False)
    await team.submit("lead", inputs=INPUTS | {"large": "secret " * 120_000}, limits={"tokens": 200_000})
    await team.ended()
    client = {name: value for name, value in team.environment("client").items() if name != "REMIT_KEY"}
    for name, flags in (("sealed", ()), ("open", ("--content",))):
        status, _, errors = await team.remit("export", "m", "--out", name, *flags, env=client)
        assert status == 0, errors
    assert (await team.remit("export", "m", "--out", "open", env=client))[0] == 2
    assert "no mission 'x'" in (await team.remit("export", "x", "--out", "x", env=client))[2]
    data = (team.folder / "sealed").read_bytes()
    assert len(data) > 2**20 and b"secret" not in data and not (team.folder / "x").exists()
    assert (team.folder / "open").stat().st_mode & 0o077 == 0
    opened = load_export((team.folder / "open").read_bytes())
    assert opened.tasks["t1"][0].events[0].content.inputs["large"].startswith("secret") and len(opened.blobs) >= 2

    offline = {name: value for name, value in client.items() if name != "NATS_URL"}
    status, output, _ = await team.remit("verify", "sealed", env=offline)
    assert status == 0 and "not pinned" in output
    root = runtime.deployment.manifest.roots[-1].hex()
    status, output, _ = await team.remit("verify", "sealed", "--root", f" {root.upper()}", env=offline)
    assert status == 0 and "not pinned" not in output
    other = Roots("x" * 32).signing.public_key.hex()
    assert (await team.remit("verify", "sealed", "--root", other, env=offline))[0] == 3
    (team.folder / "cut").write_bytes(b"".join(data.splitlines(keepends=True)[:2]))
    status, output, _ = await team.remit("verify", "cut", "--json", env=offline)
    assert (status, json.loads(output)["problem"]["position"]) == (3, 2)
    assert not (team.folder / "client").exists()


async def test_the_loader_opens_each_task_and_refuses_any_change(team):
    deployment = (await team.here()).deployment
    await team.submit("lead", inputs=INPUTS)
    await team.completed()
    data = await export_mission(deployment, ID, content=True)
    export = load_export(codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"))
    root = replay(ID, None, export.tasks["t1"])
    assert (root.end.content.text, list(export.tasks)) == ("The secret answer.", ["t1", "t1-1"])
    assert export.definitions[root.version].name == "lead"
    sealed = load_export(await export_mission(deployment, ID, content=False))
    assert (sealed.key, sealed.definitions, replay(ID, None, sealed.tasks["t1"]).end.content.text) == (None, {}, "")

    chance, lines = random.Random(1), data.splitlines()
    changed = [data + lines[1], b"", b"[" * 100_000]
    for number in range(len(lines)):
        changed += [b"\n".join(lines[:number]), b"\n".join(lines[:number] + lines[number + 1 :])]
    # The last letter of a base64 value has spare bits.
    before_padding = [at - 1 for at in range(len(data)) if data[at] == ord("=")]
    for at in (*before_padding, *chance.sample(range(len(data) - 1), 400)):
        changed += [data[:at], data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]]
    assert not any(verify_export(each)["ok"] for each in changed)
    for number, (task, position) in enumerate(((t, n + 1) for t, c in export.tasks.items() for n in range(len(c))), 1):
        altered = [*lines[:number], lines[number].replace(b'"hop":', b'"hop":1'), *lines[number + 1 :]]
        problem = verify_export(b"\n".join(altered))["problem"]
        assert (problem["task"], problem["position"]) == (task, position)
