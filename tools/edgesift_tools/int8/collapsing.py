"""Makes a user's own classifier into a filter: the device's features in front, and one score behind."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgesift_cloud.feeds import LUMA
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.kinds.image import ImageInput, Thumbnail
from edgesift_proto.kinds.tensor import TensorInput, Verbatim
from edgesift_proto.manifests import CloudSpec, PixelFeed
from edgesift_tools.int8 import graphs
from edgesift_tools.int8.observing import simplified
from edgesift_tools.int8.qdq import channel_axis
from edgesift_tools.int8.scales import LOG_SOFTMAX_GRID, PIXEL_GRID, SCORE_GRID, Grid


def score_nodes(
    targets: str, others: str, opset: int
) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto], dict[str, Grid]]:
    """From the two sides' logits to "score", with the constants and the grids that this needs.

    INT8 has no log-sum-exp, but that equals the best logit less its log softmax, and INT8 has both.
    """
    axes, settings = (["1"], {}) if opset >= 18 else ([], {"axes": [1]})
    nodes = []
    for side, logits in (("t", targets), ("o", others)):
        nodes += [
            helper.make_node("LogSoftmax", [logits], [f"{side}_shares"]),
            helper.make_node("ReduceMax", [logits, *axes], [f"{side}_best"], **settings),  # type: ignore[arg-type]
            helper.make_node("ReduceMax", [f"{side}_shares", *axes], [f"{side}_share"], **settings),  # type: ignore[arg-type]
        ]
    nodes += [
        helper.make_node("Sub", ["t_best", "o_best"], ["margin"]),
        helper.make_node("Sub", ["t_share", "o_share"], ["excess"]),
        helper.make_node("Sub", ["margin", "excess"], ["score"]),
    ]
    grids = dict.fromkeys(("t_shares", "o_shares"), LOG_SOFTMAX_GRID) | dict.fromkeys(("margin", "score"), SCORE_GRID)
    constants = [numpy_helper.from_array(np.array([1]), name) for name in axes]
    return nodes, constants, grids | {"excess": Grid(LOG_SOFTMAX_GRID.scale, 128)}


def as_filter(
    model: onnx.ModelProto, spec: CloudSpec, targets: tuple[str, ...]
) -> tuple[onnx.ModelProto, Any, dict[str, Grid]]:
    """The float filter, its features, and the grids that it must have."""
    model = onnx.compose.add_prefix(simplified(model), "m")
    graph, constants = model.graph, graphs.constants(model.graph)
    makers = {node.output[0]: node for node in graph.node}
    last = makers[graph.output[0].name]
    if last.op_type in ("Softmax", "LogSoftmax"):
        last = makers[last.input[0]]
    if spec.multilabel or last.op_type not in ("Gemm", "MatMul") or not set(last.input[1:]) <= set(constants):
        raise EdgesiftError(
            "only a model that ends in a dense layer over its classes can be a filter; use `edgesift build`"
        )
    del graph.node[list(graph.node).index(last) :]

    is_target = np.isin(spec.labels, targets)
    weights = np.moveaxis(constants[last.input[1]], channel_axis(last), 0)
    bias = constants[last.input[2]].reshape(-1) if len(last.input) > 2 else np.zeros(len(weights), np.float32)
    for name, side in (("targets", is_target), ("others", ~is_target)):
        _add(graph, "Gemm", last.input[0], name, weights[side], bias[side], transB=1)
    nodes, axes, grids = score_nodes(
        "targets", "others", next(each.version for each in model.opset_import if not each.domain)
    )
    graph.node.extend(nodes)
    graph.initializer.extend(axes)

    front = onnx.GraphProto()
    features, shape = _front(front, spec, graph.input[0])
    inputs = [helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, [1, *shape])]
    outputs = [helper.make_tensor_value_info("score", onnx.TensorProto.FLOAT, [1, 1])]
    whole = helper.make_graph(
        [*front.node, *graph.node], "filter", inputs, outputs, [*front.initializer, *graph.initializer]
    )
    grids |= {"features": PIXEL_GRID} if isinstance(features, Thumbnail) else {}
    return helper.make_model(whole, opset_imports=model.opset_import, ir_version=model.ir_version), features, grids


def _front(graph: onnx.GraphProto, spec: CloudSpec, entry: onnx.ValueInfoProto) -> tuple[Any, tuple[int, ...]]:
    """Adds what turns "features" into the model's own input."""
    is_float, feed = entry.type.tensor_type.elem_type == onnx.TensorProto.FLOAT, spec.feed
    if is_float and isinstance(spec.input, TensorInput):
        _add(graph, "Identity", "features", entry.name)
        return Verbatim(spec.input.shape), spec.input.shape
    if not (is_float and isinstance(spec.input, ImageInput) and isinstance(feed, PixelFeed)):
        raise EdgesiftError("only a model that takes float pictures or tensors can be a filter; use `edgesift build`")
    mixing = LUMA.T if feed.order == "gray" else np.eye(3)[:: -1 if feed.order == "bgr" else 1]
    mean, std = (np.broadcast_to(np.array(each), len(mixing)) for each in (feed.mean, feed.std))
    weights, bias = mixing * (64 / 255) / std[:, None], (128 / 255 - mean) / std
    _add(graph, "Transpose", "features", "planes", perm=[0, 3, 1, 2])
    _add(graph, "Conv", "planes", "scaled", weights[..., None, None], bias)
    _add(graph, "Transpose", "scaled", entry.name, perm=[0, 1, 2, 3] if feed.layout == "nchw" else [0, 2, 3, 1])
    return Thumbnail(spec.input.width, spec.input.height), (spec.input.height, spec.input.width, 3)


def _add(graph: onnx.GraphProto, operator: str, source: str, result: str, *arrays: Any, **settings: Any) -> None:
    names = [f"{result}_{at}" for at in range(len(arrays))]
    graph.initializer.extend(map(numpy_helper.from_array, (each.astype(np.float32) for each in arrays), names))
    graph.node.append(helper.make_node(operator, [source, *names], [result], **settings))
