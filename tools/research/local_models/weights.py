"""Reads single tensors, or rows of one, from a safetensors file.

The format's own library maps the file, and so keeps all that it has read of a large vocabulary in memory.
"""

import json
import math
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_TYPES = {"F32": np.dtype("<f4"), "F16": np.dtype("<f2"), "BF16": np.dtype("<u2")}


class Weights:
    """One file's tensors, as 32-bit floats. Threads may share it."""

    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_RDONLY)
        size = int.from_bytes(os.pread(self._file, 8, 0), "little")
        self.tensors, self._start = json.loads(os.pread(self._file, size, 8)), 8 + size

    def __getitem__(self, name: str) -> Floats:
        shape = self.tensors[name]["shape"]
        return self._read(name, [0], math.prod(shape)).reshape(shape)

    def rows(self, name: str, numbers: Sequence[int]) -> Floats:
        return self._read(name, numbers, self.tensors[name]["shape"][1]).reshape(len(numbers), -1)

    def _read(self, name: str, rows: Sequence[int], length: int) -> Floats:
        kind, start = self.tensors[name]["dtype"], self._start + self.tensors[name]["data_offsets"][0]
        size = length * _TYPES[kind].itemsize
        values = np.frombuffer(b"".join(os.pread(self._file, size, start + row * size) for row in rows), _TYPES[kind])
        return (values.astype(np.uint32) << 16).view(np.float32) if kind == "BF16" else values.astype(np.float32)
