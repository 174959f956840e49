"""The models that turn a text into one vector."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from .catalog import ENGLISH, MULTILINGUAL
from .encoder import Encoder, session_for
from .files import model_file
from .weights import Floats

_TOKENS = 256
_START, _END, _UNKNOWN = 0, 2, 3


def embedding_model(source: str) -> Callable[[str], Floats]:
    """Load one of Remit's own choice, or any in ONNX form that was made for mean pooling. Raises OSError."""
    if source == MULTILINGUAL:
        # Its tokenizer.json gives the same tokens, and takes 300 MB to do so.
        pieces: Any = SentencePieceProcessor()
        pieces.LoadFromSerializedProto(Path(model_file(source, "sentencepiece.bpe.model")).read_bytes())
        encoder = Encoder(source)
        return lambda text: encoder(
            [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces.encode(text)[: _TOKENS - 2]), _END]
        )[0]
    tokenizer = Tokenizer.from_file(model_file(source, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_TOKENS)
    if source == ENGLISH:
        encoder = Encoder(source)
        return lambda text: encoder(tokenizer.encode(text).ids)[0]
    session = session_for(model_file(source, "onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx"))

    def embed(text: str) -> Floats:
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        outputs: Any = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})
        return outputs[0][0].mean(axis=0)

    return embed
