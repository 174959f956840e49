import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_two_public_classes_share_a_name():
    files = defaultdict(list)
    for package in ROOT.glob("*/__init__.py"):
        for file in package.parent.rglob("*.py"):
            for node in ast.parse(file.read_text()).body:
                if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                    files[node.name].append(str(file.relative_to(ROOT)))
    assert "TaskRepository" in files
    assert {name: found for name, found in files.items() if len(found) > 1} == {}
