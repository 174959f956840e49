"""A sentence model in ONNX form, run in this process."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .index import Scores

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENS = 256


@cache
class LocalModel:
    """An embedding model, loaded from a folder or by its name on Hugging Face. Making one and using it both block."""

    def __init__(self, source: Path | str) -> None:
        # Both libraries would report to their makers, and read these when they are imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(_file(source, ("tokenizer.json",)))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(_file(source, _WEIGHTS), options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def embed(self, text: str) -> Scores:
        """The vector of one text. In a quantised model, the texts of a batch would change each other's vectors."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        outputs: Any = self._session.run(None, {name: given[name] for name in self._inputs})
        return outputs[0][0].mean(axis=0)


def _file(source: Path | str, names: tuple[str, ...]) -> str:
    """The path of the first of `names` that the model has. The hub is asked only if none was downloaded before."""
    if isinstance(source, Path):
        found = (str(source / name) for name in names if (source / name).is_file())
    else:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import RemoteEntryNotFoundError

        found = (path for name in names if isinstance(path := try_to_load_from_cache(source, name), str))
        if path := next(found, None):
            return path
        for name in names:
            try:
                return hf_hub_download(source, name)
            except RemoteEntryNotFoundError:
                continue
    if path := next(found, None):
        return path
    raise FileNotFoundError(f"{source} has no {' or '.join(names)}")
