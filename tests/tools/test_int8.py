import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from hypothesis import given, settings
from hypothesis import strategies as st

from edgesift import EdgesiftError
from edgesift_edge.features.image import centred
from edgesift_proto.errors import DataError
from edgesift_tools.scoring import all_runtimes
from edgesift_tools.student.export import export, file_size
from edgesift_tools.student.layers import Block, Conv
from edgesift_tools.student.mobilenet import mobilenet
from edgesift_tools.student.network import Network
from edgesift_tools.student.quantization import prepare
from made_up import SHAPES, picture

STEP = 9 / 80 + 1e-6


def small_network(shape=(9, 14, 3), kernel=3, stride=2, pool="mean"):
    torch.manual_seed(0)
    body = [
        Block(Conv(shape[2], 8, kernel, stride)),
        Block(Conv(8, 8, (3, 1), depthwise=True, relu=False), Conv(8, 16), Conv(16, 8, relu=False), residual=True),
        Block(Conv(8, 8, 3, depthwise=True), Conv(8, 8), residual=True),
    ]
    network = Network(shape, body, pool, [Conv(8, 12)], classes=5, targets=2)
    inputs = torch.randn(64, *shape) + 2 * torch.randn(64, 1, 1, shape[2]) * torch.linspace(0, 1, shape[1])[:, None]
    with torch.no_grad():
        for _ in range(30):
            network(inputs)  # settles the norms
        network.head.weight *= 4
    return network.eval(), inputs


@torch.no_grad()
def scores(network, inputs, folder):
    """In float, under fake quantization, and in each runtime."""
    found = {"float": network.collapse(network(inputs)).numpy()}
    promised = file_size(network)
    prepare(network, [inputs])
    found["fake"] = network.collapse(network(inputs)).numpy()
    files = export(network)
    assert promised - 32 <= files.size <= promised
    (folder / "filter.onnx").write_bytes(files.onnx)
    (folder / "filter.tflite").write_bytes(files.tflite)
    return found | {
        name: np.array([run(each.numpy()) for each in inputs]) for name, run in all_runtimes(folder).items()
    }


@settings(max_examples=12)
@given(
    st.integers(5, 12),
    st.integers(5, 12),
    st.sampled_from([1, 3, 5]),
    st.integers(1, 2),
    st.sampled_from(["mean", "max"]),
)
def test_both_files_compute_the_network(tmp_path_factory, height, width, kernel, stride, pool):
    found = scores(*small_network((height, width, 3), kernel, stride, pool), tmp_path_factory.mktemp("files"))
    assert found["float"].std() > 4 * STEP
    np.testing.assert_allclose(found["onnx"], found["litert"], atol=STEP)
    assert np.abs(found["litert"] - found["fake"]).mean() < STEP / 2
    assert np.abs(found["litert"] - found["float"]).mean() < 2 * STEP


def test_the_files_are_valid_and_all_int8(tmp_path):
    scores(*small_network(), tmp_path)
    model = onnx.load(tmp_path / "filter.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {each.data_type for each in model.graph.initializer if len(each.dims) == 4} == {onnx.TensorProto.INT8}
    interpreter = Interpreter(str(tmp_path / "filter.tflite"), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    assert {each["dtype"] for each in interpreter.get_tensor_details()} == {np.int8, np.int32}
    assert "ADD" in {each["op_name"] for each in interpreter._get_ops_details()}


def test_tiny_weights_with_a_large_bias_do_not_overflow(tmp_path):
    network, inputs = small_network()
    network.fold_norms()
    with torch.no_grad():
        for conv in (network.blocks[0].convs[0], network.neck.convs[0]):
            conv.weight[0], conv.bias[0] = 1e-7, 5
            conv.weight[1], conv.bias[1] = 0, 0
    found = scores(network, inputs, tmp_path)
    for runtime in ("litert", "onnx", "litert-portable"):
        assert np.abs(found[runtime] - found["float"]).mean() < 2 * STEP


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (torch.zeros(0, 9, 14, 3), "no samples"),
        (torch.ones(4, 9, 14, 3), "all the same"),
        (torch.full((4, 9, 14, 3), np.nan), "NaN"),
    ],
)
def test_useless_calibration_data_is_refused(inputs, cause):
    with pytest.raises(DataError, match=cause):
        prepare(small_network()[0], [inputs])


def test_the_pretrained_network_agrees_between_the_formats(tmp_path):
    try:
        body, neck = mobilenet()
    except EdgesiftError as error:
        pytest.skip(str(error))
    torch.manual_seed(0)
    network = Network((96, 128, 3), body, "mean", [neck], classes=4, targets=2).eval()
    network.head.weight.data *= 10
    inputs = torch.tensor(
        np.stack([centred(np.asarray(picture(name, seed, (128, 96)))) for name in SHAPES for seed in range(6)])
    )
    found = scores(network, inputs, tmp_path)
    np.testing.assert_allclose(found["onnx"], found["litert"], atol=2 * STEP)
    assert np.corrcoef(found["float"], found["litert"])[0, 1] > 0.85
