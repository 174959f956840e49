"""Runs a model of the BERT or RoBERTa family from its safetensors weights, on ONNX Runtime."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .files import model_file
from .weights import Floats, Weights

_FAMILIES = {"bert": 0, "roberta": 2, "xlm-roberta": 2}
"""With the position of a text's first token."""
_LARGEST_WEIGHT = 63
"""Seven bits, because with eight the sums overflow on processors without VNNI."""
_WORDS = "embeddings.word_embeddings.weight"
_OPERATORS = "com.microsoft"


def session_for(model: str | bytes) -> onnxruntime.InferenceSession:
    """A session that uses one core for each text."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Encoder:
    """Gives a vector for each token of a text. Its layers are quantized, and its vocabulary stays on disk."""

    def __init__(self, source: str) -> None:
        self.config = json.loads(Path(model_file(source, "config.json")).read_bytes())
        if self.config.get("model_type") not in _FAMILIES or self.config.get("hidden_act") != "gelu":
            raise OSError(f"{source} is not a model of the BERT or RoBERTa family")
        self.weights = Weights(model_file(source, "model.safetensors"))
        self._prefix = next(name for name in self.weights.tensors if name.endswith(_WORDS)).removesuffix(_WORDS)
        places = self._own("embeddings.position_embeddings.weight")[_FAMILIES[self.config["model_type"]] :]
        self._places = places + self._own("embeddings.token_type_embeddings.weight")[0]
        self._session = session_for(self._graph())

    def __call__(self, tokens: Sequence[int]) -> Floats:
        """One text at a time: in a quantized model, the texts of a batch would change each other's vectors."""
        words = self.weights.rows(self._prefix + _WORDS, tokens)
        outputs: Any = self._session.run(None, {"words": words[None], "places": self._places[None, : len(tokens)]})
        return outputs[0][0]

    def _own(self, name: str) -> Floats:
        return self.weights[self._prefix + name]

    def _graph(self) -> bytes:
        nodes, constants = list[NodeProto](), list[TensorProto]()

        def constant(values: NDArray[Any]) -> str:
            constants.append(numpy_helper.from_array(values, name := f"c{len(constants)}"))
            return name

        def apply(operator: str, *inputs: str, **attributes: Any) -> str:
            nodes.append(
                helper.make_node(operator, inputs, [name := f"n{len(nodes)}"], domain=_OPERATORS, **attributes)
            )
            return name

        def dense(layer: str, given: str) -> str:
            weights, bias = self._own(f"{layer}.weight"), self._own(f"{layer}.bias")
            scales = np.maximum(np.abs(weights).max(axis=1), 1e-9) / _LARGEST_WEIGHT
            quantized = np.round(weights / scales[:, None]).T.astype(np.int8)
            return apply("DynamicQuantizeMatMul", given, constant(quantized), constant(scales), "", constant(bias))

        def normalized(layer: str, given: str, added: str) -> str:
            scale, bias = (constant(self._own(f"{layer}.LayerNorm.{part}")) for part in ("weight", "bias"))
            return apply("SkipLayerNormalization", given, added, scale, bias, epsilon=self.config["layer_norm_eps"])

        state = normalized("embeddings", "words", "places")
        for layer in (f"encoder.layer.{n}" for n in range(self.config["num_hidden_layers"])):
            parts = [dense(f"{layer}.attention.self.{part}", state) for part in ("query", "key", "value")]
            attended = apply("MultiHeadAttention", *parts, num_heads=self.config["num_attention_heads"])
            state = normalized(f"{layer}.attention.output", dense(f"{layer}.attention.output.dense", attended), state)
            inner = apply("Gelu", dense(f"{layer}.intermediate.dense", state))
            state = normalized(f"{layer}.output", dense(f"{layer}.output.dense", inner), state)
        shape = [1, "tokens", self.config["hidden_size"]]
        *inputs, output = (
            helper.make_tensor_value_info(each, TensorProto.FLOAT, shape) for each in ("words", "places", state)
        )
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_OPERATORS, 1)]
        graph = helper.make_graph(nodes, "encoder", inputs, [output], constants)
        return helper.make_model(graph, opset_imports=versions, ir_version=9).SerializeToString()
