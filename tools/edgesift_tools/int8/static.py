"""Static INT8 quantization of a float ONNX model, without training."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from edgesift_tools.int8 import graphs
from edgesift_tools.int8.observing import Feeds, Observations, simplified
from edgesift_tools.int8.qdq import GRID_KEEPING, WEIGHTED, channel_axis, clamp_range, quantized, rounded_weights
from edgesift_tools.int8.scales import LOG_SOFTMAX_GRID, Grid

# TFLite allows no other grids for these.
_FIXED_GRIDS = {
    "HardSigmoid": Grid.covering(0, 1),
    "Sigmoid": Grid(1 / 256, 0),
    "Softmax": Grid(1 / 256, 0),
    "LogSoftmax": LOG_SOFTMAX_GRID,
}
# These have INT8 kernels, and are worth running in them where their inputs are INT8 already.
_FOLLOWERS = (
    "Add",
    "Sub",
    "Mul",
    "AveragePool",
    "GlobalAveragePool",
    "ReduceMean",
    "Relu",
    "HardSwish",
    *_FIXED_GRIDS,
    *GRID_KEEPING,
)


class Quantizer:
    """Calibrates once, and then writes the model in any of several ways.

    A layer goes by the name of its first output. `pinned` grids are used as they are.
    """

    def __init__(self, model: onnx.ModelProto, runs: Sequence[Feeds], pinned: Mapping[str, Grid] | None = None) -> None:
        self._model, self._pinned = simplified(model), pinned or {}
        graph = self._model.graph
        self._constants, self._readers = graphs.constants(graph), graphs.readers(graph)
        self._floats = {
            name for name, kind in graphs.inferred(self._model).items() if kind.elem_type == onnx.TensorProto.FLOAT
        }
        self._layers = {
            node.output[0]: node
            for node in graph.node
            if node.op_type in WEIGHTED and node.input[1] in self._constants and node.output[0] in self._floats
        }
        self._grids: dict[tuple[str, str], Grid] = {}
        if self._layers:
            self._seen = Observations(self._model, list(self._plan(())), runs)

    @property
    def layers(self) -> list[str]:
        return list(self._layers)

    def write(self, method: str, keep_float: Collection[str] = ()) -> onnx.ModelProto:
        grids: dict[str, Grid] = {}
        for name, origin in self._plan(keep_float).items():
            if name in self._seen and (origin is None or origin.op_type not in GRID_KEEPING):
                if (name, method) not in self._grids:
                    self._grids[name, method] = self._seen.grid(name, method)
                fixed = _FIXED_GRIDS.get(origin.op_type) if origin else None
                grids[name] = self._pinned.get(name) or fixed or self._grids[name, method]
            elif origin and origin.input[0] in grids:
                grids[name] = grids[origin.input[0]]
        return quantized(self._with_corrected_biases(grids, keep_float), grids, keep_float)

    def _plan(self, keep_float: Collection[str]) -> dict[str, onnx.NodeProto | None]:
        """The tensors to round, in the order in which they are made, each with the INT8 operator that makes it."""
        wanted = {node.input[0] for name, node in self._layers.items() if name not in keep_float}
        graph = self._model.graph
        for node in reversed(graph.node):  # rounding early lets what only moves values run in INT8 too
            if node.op_type in GRID_KEEPING and node.output[0] in wanted and len(self._readers[node.input[0]]) == 1:
                wanted.add(node.input[0])
        plan: dict[str, onnx.NodeProto | None] = {each.name: None for each in graph.input if each.name in wanted}
        for node in graph.node:
            name, operands = node.output[0], [each for each in node.input if each in self._floats]
            follows = node.op_type in _FOLLOWERS and operands and all(each in plan for each in operands)
            if name in self._layers and name not in keep_float:
                plan[self._clamped(name)] = node
            elif follows and name not in plan and not self._adds_constant(node):
                plan[name if node.op_type in GRID_KEEPING else self._clamped(name)] = node
            elif name in wanted:
                plan.setdefault(name, None)
        return plan

    def _adds_constant(self, node: onnx.NodeProto) -> bool:
        return node.op_type in ("Add", "Sub", "Mul") and any(each in self._constants for each in node.input)

    def _clamped(self, name: str) -> str:
        """The output of the ReLU or clip that alone reads this tensor, or else the tensor."""
        readers = self._readers[name]
        return str(readers[0].output[0]) if len(readers) == 1 and clamp_range(readers[0], self._constants) else name

    def _with_corrected_biases(self, grids: Mapping[str, Grid], keep_float: Collection[str]) -> onnx.ModelProto:
        """Rounding a layer's weights shifts its mean output, and its bias takes that back."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        stored = {tensor.name: tensor for tensor in model.graph.initializer}
        for name, node in self._layers.items():
            source, result = grids.get(node.input[0]), grids.get(self._clamped(name))
            has_own_bias = len(node.input) > 2 and node.input[2] in stored and len(self._readers[node.input[2]]) == 1
            if name in keep_float or not (source and result and has_own_bias) or graphs.attributes(node).get("transA"):
                continue
            weights, bias = (
                np.moveaxis(self._constants[node.input[1]], channel_axis(node), 0),
                self._constants[node.input[2]],
            )
            if bias.size != len(weights):
                continue
            levels, scales = rounded_weights(weights, bias.reshape(-1), source, result)
            errors = ((levels.T * scales).T - weights).reshape(*weights.shape[:2], -1).sum(2)
            means = self._seen.means(node.input[0], channels_last=node.op_type != "Conv").reshape(-1, weights.shape[1])
            shift = (errors * np.repeat(means, len(weights) // len(means), 0)).sum(1)
            stored[node.input[2]].CopyFrom(numpy_helper.from_array(bias - shift.reshape(bias.shape), node.input[2]))
        return model
