"""The packages of tests/package.json."""

import os
from pathlib import Path

import pytest


def node_modules():
    if not (folder := os.environ.get("REMIT_NODE_MODULES")):
        pytest.skip("REMIT_NODE_MODULES is not set; bin/test sets it where Node.js is installed")
    return Path(folder)
