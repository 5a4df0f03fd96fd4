import json

import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from torch import nn

from edgesift import Cascade, EdgesiftError, Filter
from edgesift_cloud import Server
from edgesift_proto.errors import DataError
from edgesift_proto.onnx_session import open_session
from edgesift_tools.options import TeacherOptions
from edgesift_tools.quantize import quantize
from edgesift_tools.task import read_checked
from edgesift_tools.teachers import lighter
from edgesift_tools.teachers.export import export_module
from edgesift_tools.teachers.own import own
from made_up import SHAPES, picture


class Residual(nn.Sequential):
    def forward(self, values):
        return values + super().forward(values)


class Gated(nn.Sequential):
    def forward(self, values):
        return values * super().forward(values)


def normed(*sizes, **settings):
    return nn.Conv2d(*sizes, bias=False, **settings), nn.BatchNorm2d(sizes[1])


NETWORKS = {
    "mlp": lambda: [nn.Flatten(), nn.Linear(1152, 32), nn.ReLU(), nn.Linear(32, 4), nn.Softmax(1)],
    "resnet": lambda: [
        *(*normed(3, 8, 5, 2, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *(Residual(*normed(8, 8, 3, 1, 1), nn.ReLU(), *normed(8, 8, 3, 1, 1)), nn.ReLU()),
        *(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(48, 4)),
    ],
    "mobilenet": lambda: [
        *(*normed(3, 8, 3, 2, 1), nn.Hardswish()),
        Residual(*normed(8, 16, 1), nn.ReLU6(), *normed(16, 16, 3, 1, 1, groups=16), nn.ReLU6(), *normed(16, 8, 1)),
        Gated(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 4, 1), nn.ReLU(), nn.Conv2d(4, 8, 1), nn.Hardsigmoid()),
        Gated(nn.Sigmoid()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4)),
    ],
    "odd": lambda: [nn.Flatten(), nn.Linear(1152, 16), nn.Softplus(), nn.Linear(16, 4)],
}


@pytest.fixture(scope="module")
def tensors(tmp_path_factory):
    labels = np.arange(600) % 4
    pixels = np.stack([picture(SHAPES[label], seed, (24, 16)) for seed, label in enumerate(labels)])
    path = tmp_path_factory.mktemp("tensors") / "bars.npz"
    np.savez(path, x=(pixels.transpose(0, 3, 1, 2) / 127.5 - 1).astype(np.float32), y=labels)
    return path


def trained(name, tensors):
    path = tensors.with_name(f"{name}.onnx")
    if not path.exists():
        torch.manual_seed(0)
        inputs, labels = (torch.tensor(np.load(tensors)[each][:64]) for each in "xy")
        model = nn.Sequential(*NETWORKS[name]())
        optimizer = torch.optim.Adam(model.parameters(), 0.003 if name == "mlp" else 0.01)
        for _ in range(60):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
        export_module(model, {"x": inputs[:3]}, path)
    return path


@pytest.mark.parametrize("name", ["mlp", "resnet", "mobilenet"])
def test_both_files_track_the_float_model(name, tensors, tmp_path):
    result = quantize(trained(name, tensors), tensors, tmp_path / "out")
    assert (result.tflite_obstacle, result.float_layers, result.tflite_agreement) == (None, (), 1)
    assert result.test.int8_accuracy > 0.95
    assert result.int8_bytes < result.float_bytes or name != "mlp"
    onnx.checker.check_model(tmp_path / "out/model.onnx", full_check=True)

    sample = np.load(tensors)["x"][-1:]
    wanted, found = (
        open_session(each).run(None, {"x": sample})[0] for each in (trained(name, tensors), tmp_path / "out/model.onnx")
    )
    interpreter = Interpreter(str(tmp_path / "out/model.tflite"))
    interpreter.allocate_tensors()
    (source,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
    levels = np.rint(sample / source["quantization"][0]) + source["quantization"][1]
    interpreter.set_tensor(source["index"], levels.clip(-128, 127).astype(np.int8))
    interpreter.invoke()
    step, zero = output["quantization"]
    np.testing.assert_allclose(
        (interpreter.get_tensor(output["index"]).astype(int) - zero) * step, found, atol=3.01 * step
    )
    np.testing.assert_allclose(found, wanted, atol=8 * step)


def test_the_operator_in_the_way_of_tflite_is_named(tensors, tmp_path, cli):
    status, output, _ = cli("quantize", trained("odd", tensors), "--data", tensors, "--out", tmp_path / "out")
    assert (status, [path.name for path in (tmp_path / "out").iterdir()]) == (0, ["model.onnx"])
    assert "not written: the operator Softplus" in output
    assert "SLOWER" in output or "times as fast" in output


def test_a_sensitive_layer_stays_in_float_or_else_the_command_fails(tmp_path):
    torch.manual_seed(0)
    inputs = torch.randn(500, 8) * torch.tensor([5000, *[1] * 7])  # 8 bits cannot hold both sizes
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 3, bias=False))
    with torch.no_grad():
        model[0].weight[:, 0] /= 5000
        model[4].weight -= model[4].weight.mean(1, keepdim=True)
        model[2].bias.zero_()
    export_module(model, {"x": inputs[:3]}, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", inputs.numpy())
    result = quantize(tmp_path / "m.onnx", tmp_path / "x.npy", tmp_path / "out", max_drop=4)
    assert (len(result.float_layers), result.held_out.float_accuracy, result.tflite_bytes) == (1, None, None)
    assert result.test.agreement > 0.9
    with pytest.raises(EdgesiftError, match="--max-drop is -1"):
        quantize(tmp_path / "m.onnx", tmp_path / "x.npy", tmp_path / "failed", max_drop=-1)
    assert not (tmp_path / "failed").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x, y: {"x": x[:0]}, "first axis"),
        (lambda x, y: {"x": 0 * x}, "too few different|all the same"),
        (lambda x, y: {"x": np.nan * x}, "NaN"),
        (lambda x, y: {"x": x, "y": 0 * y}, "one class"),
        (lambda x, y: {"x": x, "y": y[1:]}, "600 samples"),
    ],
)
def test_useless_data_is_refused(change, cause, tensors, tmp_path):
    np.savez(tmp_path / "bad.npz", **change(**np.load(tensors)))
    with pytest.raises(DataError, match=cause):
        quantize(trained("mlp", tensors), tmp_path / "bad.npz", tmp_path / "out")


def test_with_targets_the_model_itself_is_a_certified_filter(tensors, pictures, tmp_path, cli):
    words = ["--data", tensors, "--targets", "0,1", "--out", tmp_path / "tensor", "--json"]
    report = json.loads(cli("quantize", trained("mlp", tensors), *words)[1])["bundle"]
    assert (report["certified"], report["kind"], report["leak"]) == (True, "tensor", 0)
    with Server(tmp_path / "tensor", port=0) as server, Cascade(tmp_path / "tensor", server.address) as cascade:
        assert [cascade.classify(each).label for each in np.load(tensors)["x"][:4]] == ["0", "1", None, None]

    options = TeacherOptions(labels=SHAPES, mean=[0.5], std=[0.5])
    report = quantize(
        trained("resnet", tensors), pictures, tmp_path / "image", targets=["10", "2"], teacher_options=options
    ).bundle
    assert report.certified
    assert max(each.largest_gap_steps for each in report.runtimes[:2]) <= 2
    gate = Filter(tmp_path / "image")
    assert gate.score(picture("10")) > 0 > gate.score(picture("zebra"))


@pytest.mark.parametrize(("milliseconds", "in_int8"), [((3, 1), True), ((3, 2.9), False)])
def test_a_cloud_model_becomes_int8_only_where_that_is_faster(milliseconds, in_int8, tensors, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGESIFT_CACHE", str(tmp_path))
    monkeypatch.setattr(lighter, "milliseconds", lambda *_: milliseconds)
    rows = read_checked(tensors, None)
    teacher = own(trained("resnet", tensors), TeacherOptions(labels=list("0123")), rows)
    served = lighter.lighter(
        teacher, rows.where(rows.rows.index < 300), rows.where(rows.rows.index >= 300), by_labels=True
    )
    operators = {node.op_type for node in onnx.load(served.folder / "model.onnx").graph.node}
    assert ("QuantizeLinear" in operators, served.fingerprint != teacher.fingerprint) == (in_int8, in_int8)
