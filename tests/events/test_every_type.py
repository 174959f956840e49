"""A new event type fails here until each place that reads events handles it or lists it as ignored."""

import ast
import inspect
import re
from importlib.resources import files

import pytest

from remit.events import fold
from remit.events.types import EVENT_TYPES
from remit.projections import summary
from remit.telemetry import timeline

CLASSES = {kind.__name__ for kind in EVENT_TYPES}
TAGS = {kind.__struct_config__.tag.partition("/")[0] for kind in EVENT_TYPES}
CONSOLE = files("remit") / "gateway/console/static"


def handled_in(module):
    """The event classes that a `case` or an `isinstance` tests for, and the keys of the fold's table."""
    tests = []
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        match node:
            case ast.MatchClass(cls=tested) | ast.Call(func=ast.Name("isinstance"), args=[_, tested]):
                tests.append(tested)
            case ast.Dict(keys=keys) if module is fold:
                tests += filter(None, keys)
    return {node.attr for test in tests for node in ast.walk(test) if isinstance(node, ast.Attribute)} & CLASSES


@pytest.mark.parametrize("module", [fold, summary, timeline], ids=lambda module: module.__name__)
def test_each_type_is_handled_or_ignored(module):
    handled, ignored = handled_in(module), {kind.__name__ for kind in module.IGNORED_EVENTS}
    assert CLASSES - handled - ignored == set(), f"handle these in {module.__name__}, or add them to its IGNORED_EVENTS"
    assert handled & ignored == set(), "these are handled, so take them out of IGNORED_EVENTS"


def test_the_console_words_each_type():
    source = (CONSOLE / "lib/wording.js").read_text()
    deeds = source.partition("DEEDS = {")[2].partition("\n};")[0]
    worded = set(re.findall(r"\n  (\w+):", deeds))
    assert worded == TAGS, "add a new type to DEEDS in lib/wording.js"


def test_the_mission_page_tests_only_for_types_that_exist():
    source = "".join((CONSOLE / f"pages/mission_{part}.js").read_text() for part in ("tree", "progress", "timeline"))
    assert set() < set(re.findall(r'\btype === "(\w+)"', source)) <= TAGS
