"""Files of cases as people save them, and what checks make of a run."""

import re

import pytest

from remit import RemitError, Trial
from remit.actors.evaluation import checks
from remit.actors.evaluation.case_file import read_cases

SAVED = {
    "a.jsonl": '\ufeff{"id": "007", "objective": "Größe, bitte", "expected": "no"}\r\n\r\n{"prompt": "Two"}\r\n',
    "a.json": '{\n"cases": [{"id": "007", "Objective": "Größe, bitte", "expected": "no"},\n"Two"]}',
    "a.yaml": "- id: 007\n  objective: Größe, bitte\n  expected: no\n- objective: Two\n",
    "a.yml": "id: 007\nobjective: Größe, bitte\nexpected: no\n---\nobjective: Two\n---\n",
    "a.csv": 'id,objective,expected\n007,"Größe, bitte",no\n,Two,\n',
    "b.CSV": "Our cases;;\r\n\r\n ID ;Question;Expected output;\r\n007;Größe, bitte;no;\r\n;;;\r\n;Two\r\n",
    "a.tsv": "id\tobjective\texpected\n007\tGröße, bitte\tno\n\tTwo\t\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_same_cases(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(SAVED[name].encode(encoding))
    found = [(case.id, case.objective, case.expected) for case in read_cases(tmp_path / name)]
    assert found == [("007", "Größe, bitte", "no"), ("2", "Two", None)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"objective": "a"}\n{"objective": }', "line 2 is not valid JSON"),
        ("a.jsonl", "", "holds no case"),
        ("a.json", '[{"objective": "a", "expectd": "b"}]', "case 1: there is no field 'expectd'"),
        ("a.csv", "objective\nHello, you\n", "line 2 has a cell with no heading"),
        ("a.csv", "id,objective\n1,a\n1,b\n", "line 3: an earlier case has the id"),
        ("a.csv", "a,b\n1,2\n", "a column 'objective'"),
        ("a.yaml", "- objective: a\n  tools: [x]\n", "each of 'tools'"),
        ("a.yaml", "- objective: a\n  files: [gone.txt]\n", "gone.txt"),
        ("a.yaml", "&a [*a]", "with its aliases"),
        ("a.xlsx", "", "must end in"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(RemitError, match=re.escape(message)):
        read_cases(tmp_path / name)


def trial(text, expected=None):
    return Trial("1", "Go.", None, expected, "completed", "", text, None, (), (), 0, 0, 1)


@pytest.mark.parametrize(
    ("text", "expected", "score"),
    [
        ("It is  PARIS.", "is Paris", 1),
        ("Paris, of course", "Paris.", 1),
        ("I know", "no", 0),
        ("It costs 142.", 42, 0),
        ("It costs 42.5", "42", 0),
        ("It costs 42.", 42, 1),
        ('{"a": 1, "b": 2}', '{"a": 1}', 1),
        ('{"a": 2}', {"a": 1}, 0),
    ],
)
def test_what_is_expected_is_found_as_whole_words_or_data(text, expected, score):
    assert checks.expected(trial(text, expected)).value == score


async def test_a_check_that_finds_nothing_fails_and_one_that_breaks_gives_no_score():
    def searches(trial):
        return re.search("yes", trial.text)

    def asserts(trial):
        assert trial.text == "yes"

    for check in (searches, asserts):
        assert [(await checks.score_with(check, trial(text))).value for text in ("yes", "no")] == [1, 0]
    assert (await checks.score_with(lambda trial: 1 / 0, trial("a"))).value is None
    assert (await checks.score_with(lambda trial: 7, trial("a"))).value is None
