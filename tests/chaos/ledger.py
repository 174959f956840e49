"""The outside world's record: one JSON line for each thing that a tool or the person did."""

import json
import os
import time


def note(path, what, **fields):
    """One unbuffered append, so a line is whole or absent whenever its process is killed."""
    with open(path, "ab", buffering=0) as file:
        entry = {"what": what, "time": time.time(), "pid": os.getpid(), "parent": os.getppid(), **fields}
        file.write(json.dumps(entry).encode() + b"\n")


class Ledger:
    def __init__(self, path):
        path.touch()
        self.path = path
        self._entries, self._read = [], 0

    def note(self, what, **fields):
        note(self.path, what, **fields)

    def entries(self):
        with self.path.open("rb") as file:
            file.seek(self._read)
            lines = file.read().split(b"\n")[:-1]
        self._read += sum(len(line) + 1 for line in lines)
        self._entries += map(json.loads, lines)
        return self._entries
