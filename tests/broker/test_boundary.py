"""What other folders may not do with NATS, where no import would show it."""

import re
from pathlib import Path

import pytest
from nats.aio.client import Client

ROOT = Path(__file__).parents[2]
NOT_CHECKED = ("broker", "tests", "benchmarks", "bin", "examples")
SOURCES = [
    path
    for package in ROOT.glob("*/__init__.py")
    if package.parent.name not in NOT_CHECKED
    for path in package.parent.rglob("*.py")
]
ALLOWED = ("is_connected", "is_closed", "max_payload", "close")
NATS_PY = "|".join(name for name in dir(Client()) if name[0] != "_" and name not in ALLOWED)
RULES = {
    "uses nats-py's methods": rf"(?<!\.\.broker\.)\b_?connection\.({NATS_PY})\b(?! import)",
    "calls the JetStream API": r"\$JS\.|\.manage\(|connection\.ask\(",
    "spells out a subject": r"[\"']remit\.(agent|api|directory|key|live|log|record|schedule|sync|worker)\.[^\"']*[>*{]",
    "takes a subject apart": r"subject(\.decode\([^)]*\))?\.(r?split|r?partition|startswith|endswith)\(",
}


@pytest.mark.parametrize("rule", RULES)
def test_no_other_folder(rule):
    assert len(SOURCES) > 100
    found = [(path, match) for path in SOURCES for match in re.finditer(RULES[rule], path.read_text())]
    assert [f"{path.relative_to(ROOT)}: {match[0]}" for path, match in found] == []
