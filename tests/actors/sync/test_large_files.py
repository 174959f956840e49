import os

from support.devices import Fleet
from support.model_server import call, say

from remit.actors.composition import build_worker
from remit.broker.home import Home
from remit.config.loading import load_settings
from remit.events.ids import TaskId
from remit.gateway.serve import serving
from remit.projections.audit.export import export_mission
from remit.projections.audit.export_file import load_export, verify_export
from remit.projections.audit.verify import files_in


async def test_a_large_file_reaches_the_other_device_and_an_export_in_parts(team):
    async with Fleet(team) as fleet:
        one, two = await fleet.add(), await fleet.add()
        (one.folder / "big").write_bytes(content := os.urandom(3 << 20))
        tools = '@tool(effect="read")\ndef big() -> File:\n    "Gives it."\n    return File.from_path(HERE / "big")'
        settings = load_settings(one.configure({"a": 'default_policy = "auto"'}, tools))
        await fleet.enter_async_context(build_worker(one.runtime, settings, ()))
        await fleet.enter_async_context(serving(one.runtime, Home(one.folder / "home"), ("127.0.0.1", 0), settings))
        one.scripts["a"] = [call(("big", {})), say("Done.")]
        await one.submit("a")
        await one.completed()
        for each in (one, two):
            assert not (await each.device.sync()).refused
        id, there = TaskId(one.device.person.user, "m"), two.deployment
        key = await there.keys.for_mission(id.user, "m")
        file = next(files_in((await there.journal.read(id, key))[-1].events))
        assert await there.blobs.get_file(id, key, file) == content
        assert not await there.streams.subjects("OBJ_REMIT_BLOBS", "*.*.C.*.staged.>")

        export = await export_mission(there, id, content=True)
        assert load_export(export).blobs[file.blob] == await there.blobs.get_sealed(id, file.blob)
        lines = export.splitlines(keepends=True)
        assert b'"v":2' in lines[0] and max(map(len, lines)) < 1 << 20 and verify_export(export)["ok"]
        at = next(n for n, line in enumerate(lines) if line.startswith(b'{"blob"'))
        for changed in (lines[:at] + lines[at + 1 :], [*lines[:at], lines[at + 1], lines[at], *lines[at + 2 :]]):
            assert verify_export(b"".join(changed))["problem"]["code"] == "altered"
