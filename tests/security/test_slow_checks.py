"""No check of what a user or a model wrote runs without end. Without its limit, each input here takes hours."""

import json
import os
import random
import signal
import time
import unicodedata
from typing import Annotated

import pytest
from msgspec import Meta
from support.model_server import say

from remit.actors.decisions.citations import MARK, review
from remit.base import cpu_limit, json_schema
from remit.base.errors import RemitError
from remit.base.json_schema import check_schema, violation
from remit.base.schema_cost import checks_quickly
from remit.base.text import normalized
from remit.base.validation import MismatchError, conform
from remit.events.policy.addresses import addresses_used
from remit.events.policy.rules import parse_condition
from remit.events.sources import Source

NAME = "Annabelle Richardson Montgomery Smith Jr."
WORDS = r"^(\w+\s?)+$"
TREE = {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "minItems": n} for n in (0, 1)]}
DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(50)} | {"50": {}}


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr(cpu_limit, "CHECK_SECONDS", 0.02)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (TREE, json.loads("[" * 30 + "1" + "]" * 30)),
        ({"$ref": "#/$defs/0", "$defs": DOUBLING}, 1),
        ({"items": {"not": {"pattern": r"^(\w+\s?)+\1$"}}}, ["a" * 16 + "."] * 40_000),
        ({"pattern": r"(?=.*\d)x"}, "a" * 2000),
        ({"uniqueItems": True}, [10**30 + n for n in range(30_000)]),
        ({"items": {"multipleOf": 1e-300}}, [1.234e300] * 900),
        ({"properties": {str(n): {"pattern": rf"\p{{L}}{{100}}{n}"} for n in range(300)}}, {}),
    ],
    ids=["recursion", "references", "backreference", "lookahead", "unique", "multiple", "patterns"],
)
def test_a_check_that_may_be_slow_is_not_made_in_the_workers_process(schema, value):
    assert not checks_quickly(json.dumps(schema).encode(), value)


def test_an_ordinary_check_needs_no_other_process():
    line = {"properties": {"id": {"type": "string", "pattern": r"^[A-Z]{2}-\d{4}$"}}}
    schema = {"items": {"$ref": "#/$defs/Line"}, "$defs": {"Line": line}}
    assert checks_quickly(json.dumps(schema).encode(), [{"id": "AB-1234"}] * 100)


def test_a_slow_check_is_refused_and_the_next_is_made_even_after_a_kill():
    assert "takes too long" in violation({"$ref": "#/$defs/0", "$defs": DOUBLING}, 1)
    assert violation(TREE, [[], [[]]]) is None
    os.kill(json_schema._process()._process.pid, signal.SIGKILL)
    assert "not valid under any" in violation(TREE, [1])
    assert violation({"uniqueItems": True}, [{"n": n} for n in range(20_000)]) is None


def test_no_file_is_read_for_a_reference(tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    with pytest.raises(RemitError, match="nothing is fetched"):
        check_schema({"$ref": file.as_uri()})
    assert "nothing is fetched" in violation({"$ref": file.as_uri()}, 1)


def test_a_types_pattern_is_stopped(short_limit):
    names = list[Annotated[str, Meta(pattern=WORDS)]]
    with pytest.raises(MismatchError, match="names: it takes too long"):
        conform([NAME * 2], names, ("names",))
    assert conform(["Ann Lee"], names) == ["Ann Lee"]
    began = time.thread_time()
    while signal.getitimer(signal.ITIMER_VIRTUAL)[0]:  # What runs after a check is not stopped, and the timer ends.
        assert time.thread_time() - began < 5


def test_a_condition_that_takes_too_long_holds(short_limit):
    condition = parse_condition(f"to in {[f'{n}@example.com' for n in range(2000)]}")
    assert condition.holds({"to": " ".join(f"{n}@example.org" for n in range(50_000))})


def test_an_answer_that_takes_too_long_to_check_is_unverified(short_limit):
    sources = {"https://example.com": Source("https://example.com", "Page", ("a b c " * 100_000,))}
    found = review('"a b c a b d"\n' * 70_000, sources, "a b c " * 100_000)
    assert found.text.endswith(MARK) and "too long to check" in found.problems[0]


def test_combining_marks_are_normalized_in_pieces_with_the_same_result():
    assert not addresses_used({"text": "a" + "\u0301\u0316" * 250_000})
    letters = ["e\u0301", "a\u0301\u0316", "\u1100\u1161\u11a8", "\uff76\uff9e", "\ufb01", "\u0b47\u0b3e", " ", "x"]
    text = "".join(random.Random(1).choices(letters, k=20_000))
    assert normalized(text) == unicodedata.normalize("NFKC", text)


async def test_missions_with_slow_inputs_are_rejected_while_another_users_completes(team):
    schema = {"properties": {"name": {"pattern": WORDS}, "tree": {"$ref": "#/$defs/0"}}, "$defs": DOUBLING}
    (team.folder / "inputs.json").write_text(json.dumps(schema | {"type": "object"}))
    users = '[users.me]\nagents = ["*"]\n[users.bob]\nagents = ["*"]'
    team.configure({"clerk": 'input_schema = "inputs.json"'}, extra=users, lease=10)
    team.scripts["clerk"] = [say("Done.")]
    await team.here()
    await team.publish("clerk", {"id": "name", "objective": "Go.", "inputs": {"name": NAME}})
    await team.publish("clerk", {"id": "tree", "objective": "Go.", "inputs": {"tree": 1}})
    await team.publish("clerk", {"id": "m", "objective": "Go.", "inputs": {"name": "Bob"}}, user="bob")
    await team.completed(user="bob")
    for id, cause in ("name", "does not match"), ("tree", "takes too long"):
        mission = await team.ended(id)
        assert mission["state"] == "rejected" and cause in str(mission)
