"""Small questions about an ONNX graph."""

from collections import defaultdict
from typing import Any

import onnx
from onnx import numpy_helper

from edgesift_proto.arrays import Array


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def constants(graph: onnx.GraphProto) -> dict[str, Array]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def readers(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    """The nodes that read each tensor."""
    found = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            found[name].append(node)
    return found


def inferred(model: onnx.ModelProto) -> dict[str, onnx.TypeProto.Tensor]:
    """The type and shape of every tensor for which they can be worked out."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    return {value.name: value.type.tensor_type for value in values if value.type.HasField("tensor_type")}
