"""Files around a tool's author: schemas that are edited, and what a tool returns."""

import asyncio
import json
from pathlib import Path

from remit.cli.process.file_watcher import FileWatcher
from remit.config.loading import load_settings

TOOLS = """
from remit import File

@tool(effect="read")
def draw() -> list:
    '''Draw.'''
    return [File("../a.txt", "one"), File("a.txt", "two"), File("..", "three")]
"""


async def test_an_edited_schema_file_is_noticed(team):
    (schema := team.folder / "in.json").write_text('{"type": "object"}')
    team.configure({"clerk": 'input_schema = "in.json"'})
    edits = FileWatcher(load_settings(team.config))
    async with asyncio.timeout(10):
        schema.write_text('{"type": "object", "required": []}')
        await edits.next()
        team.configure({"clerk": 'output_schema = "missing.json"'})
        await edits.next()
        waiting = asyncio.create_task(edits.next())
        await asyncio.sleep(0)
        (team.folder / "missing.json").write_text("{}")
        await waiting


async def test_the_files_of_a_tried_tool_are_saved(team):
    team.configure({"clerk": ""}, TOOLS)
    env = team.environment() | {"TMPDIR": str(team.folder)}
    _, shown, errors = await team.remit("tools", "call", "draw", "--json", env=env)
    paths = [Path(file["path"]) for file in json.loads(shown)["files"]]
    assert [path.read_text() for path in paths] == ["one", "two", "three"], errors
    assert {path.parent.parent for path in paths} == {team.folder}
