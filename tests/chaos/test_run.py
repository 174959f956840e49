"""Short fault runs, and proof that the checker can fail."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from chaos import checker
from chaos.chains import public_root
from chaos.run import run
from chaos.workload import KINDS
from support.team import KEY

NEWEST = os.environ.get("REMIT_NATS_SERVER_NEWEST")
needs_newest = pytest.mark.skipif(not NEWEST, reason="REMIT_NATS_SERVER_NEWEST is not set; bin/test sets it")


@needs_newest
@pytest.mark.timeout(300)
async def test_a_short_run_finds_nothing_until_its_evidence_is_altered(tmp_path):
    only = ["kill_worker", "freeze_worker", "kill_tools", "kill_broker", "refuse_journal"]
    report = await run(tmp_path, seed=1, missions=4 * len(KINDS), count=5, only=only, binary=NEWEST)
    assert report.findings == []
    assert (report.ended, sorted(report.faults)) == (4 * len(KINDS), sorted(only))

    evidence = checker.load(tmp_path)
    for alter, expected in ALTERATIONS:
        journal, ledger, requests = copy.deepcopy(evidence)
        alter(journal, ledger, requests)
        findings, _ = checker.check(journal, ledger, requests, public_root(KEY))
        assert any(expected in finding for finding in findings), expected


def drop(entries, text):
    entries[:] = [entry for entry in entries if text not in json.dumps(entry)]


def lower_limit(name, to):
    def alter(journal, ledger, requests):
        for entry in ledger:
            entry["limits"] = {name: to}

    return alter


def edit(journal, *_):
    journal[-1]["data"] = journal[-1]["data"].replace('"hop":', '"hop":1')


def skip_all(_, ledger, __):
    eager = next(entry for entry in ledger if (entry["what"], entry["mission"]) == ("scheduled", "eager"))
    ledger.append({"what": "skipped", "mission": "eager", "at": eager["first"], "count": 1000})


ALTERATIONS = [
    (skip_all, "1 runs and 1 skips"),
    (lambda journal, *_: drop(journal, "eager-"), "0 runs and 0 skips"),
    (edit, "is not signed"),
    (lambda journal, *_: drop(journal, "call_proposed"), "does not follow the commit before"),
    (lambda journal, *_: drop(journal, "task_ended"), "ended 0 times"),
    (lambda journal, *_: drop(journal, "task_claimed"), "did not hold it"),
    (lambda journal, *_: drop(journal, "proposal_decided"), "no approval on record"),
    (lambda journal, *_: journal.extend(journal[:]), "repeated after its reply was recorded"),
    (lambda _, ledger, __: ledger.append(ledger[0] | {"mission": "lost", "what": "accepted"}), "started 0 times"),
    (lambda _, ledger, __: ledger.extend(ledger[:]), "ran twice"),
    (lambda _, ledger, __: drop(ledger, '"wrote"'), "is not in the ledger"),
    (lambda _, ledger, __: drop(ledger, '"approve"'), "before the person approved it"),
    (lambda _, __, requests: requests.extend(requests[:]), "was answered 2 times"),
    (lambda _, __, requests: requests.clear(), "the model never gave"),
    *((lower_limit(name, 1), f"{name} of 1") for name in ("tokens", "tasks", "hops", "steps")),
]


@needs_newest
@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("without", "fault", "expected"),
    [("fence", "freeze_worker", "does not follow the commit before"), ("intent", "kill_worker", "ran twice")],
)
async def test_the_checker_fails_without_a_safeguard(tmp_path, without, fault, expected):
    report = await run(
        tmp_path, seed=1, missions=34, count=2, only=[fault], without=without, bait=True, binary=NEWEST, patience=8
    )
    assert any(expected in finding for finding in report.findings), report.findings


def test_the_checker_imports_nothing_of_remit():
    script = "import sys, chaos.checker; sys.exit('remit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent.parent, check=False).returncode == 0
