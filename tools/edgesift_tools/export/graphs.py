"""Puts a kind's features in front of the INT8 network, and the threshold behind it."""

from pathlib import Path

import numpy as np
import onnx

from edgesift_proto.bundle import FILTER_ONNX, FILTER_TFLITE
from edgesift_tools.export.chain import Chain
from edgesift_tools.export.fronts import Front
from edgesift_tools.int8.lowering import lower_into


def mobile_graphs(device_folder: Path, front: Front, threshold: float) -> dict[str, bytes]:
    """The two files by name."""
    network, chain = onnx.load(device_folder / FILTER_ONNX), front.chain()
    limit = np.array([threshold], np.float32)
    return {FILTER_TFLITE: _tflite(chain, network, limit), FILTER_ONNX: _onnx(chain, network, limit, front.opset)}


def _tflite(chain: Chain, network: onnx.ModelProto, threshold: np.typing.NDArray[np.float32]) -> bytes:
    file = chain.file
    (level,) = lower_into(file, network, chain.index)[1].values()
    dequantized, score, forward = file.unquantized((1, 1)), file.unquantized((1,)), file.unquantized((1,), "bool")
    file.operator("DEQUANTIZE", [level], dequantized)
    file.operator("RESHAPE", [dequantized, file.integers([1])], score)
    file.operator("GREATER_EQUAL", [score, file.constant(threshold)], forward)
    return file.finish(chain.inputs, {"score": score, "forward": forward}, signature=True)


def _onnx(chain: Chain, network: onnx.ModelProto, threshold: np.typing.NDArray[np.float32], opset: int) -> bytes:
    if next(each.version for each in network.opset_import if not each.domain) < opset:
        network = onnx.version_converter.convert_version(network, opset)
    nodes, renamed = chain.nodes, {"features": chain.name, "score": ".score", "forward": ".forward"}
    for node in network.graph.node:
        node.input[:], node.output[:] = (
            [renamed.get(name, name) for name in side] for side in (node.input, node.output)
        )
    nodes.graph.node.extend(network.graph.node)
    nodes.graph.initializer.extend(network.graph.initializer)
    nodes.add("Reshape", ".score", [1])
    nodes.gives("score", "float32", (1,))
    nodes.add("GreaterOrEqual", "score", threshold)
    nodes.gives("forward", "bool", (1,))
    model = onnx.helper.make_model(nodes.graph, opset_imports=network.opset_import, ir_version=network.ir_version)
    return bytes(model.SerializeToString())
