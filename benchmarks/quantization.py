"""Quantizes three float models with `edgesift quantize` and with ONNX Runtime's `quantize_static` at its defaults.

python benchmarks/quantization.py DATA_FOLDER

Both calibrate on the same rows, and are scored on the same test rows.
"""

import logging
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import onnx
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from edgesift_tools.data.splits import split
from edgesift_tools.int8.gate import calibration_runs, milliseconds
from edgesift_tools.kinds import KINDS
from edgesift_tools.options import TeacherOptions
from edgesift_tools.quantize import quantize
from edgesift_tools.student import mobilenet
from edgesift_tools.student.network import Network
from edgesift_tools.task import read_checked, task_from_labels
from edgesift_tools.teachers.lighter import CALIBRATION_ROWS, judge_on
from edgesift_tools.teachers.own import own

IMAGENET_NUMBERS = {
    **{"tench": 0, "english_springer": 217, "cassette_player": 482, "chain_saw": 491, "church": 497},
    **{"french_horn": 566, "garbage_truck": 569, "gas_pump": 571, "golf_ball": 574, "parachute": 701},
}
IMAGENET = list(map(str, range(1000)))


def listing(data, train, path):
    rows = data.where(data.rows.index.isin(train.rows.index) | (data.rows.split == "test"))
    rows.rows[["label", "split"]].assign(path=[each.resolve() for each in rows]).to_csv(path, index=False)
    return path


def photos(data, work):
    rows = read_checked(data / "imagenette/manifest.csv", None)
    rows = rows.with_columns(
        label=rows.rows.label.map({name: str(number) for name, number in IMAGENET_NUMBERS.items()})
    )
    rows = rows.where(rows.rows.label.notna())
    return listing(rows, rows.part("train").at_most(500), work / "photos.csv")


def resnet(data, work):
    source = photos(data, work)
    teacher = own("microsoft/resnet-50", TeacherOptions(), read_checked(source, None))
    return teacher.folder / "model.onnx", source, TeacherOptions(labels=IMAGENET)


def mobilenet_v4(data, work):
    body, neck = mobilenet.mobilenet()
    network = Network((224, 224, 3), body, "mean", [neck], 1000, 1)
    weights = load_file(hf_hub_download(mobilenet.REPOSITORY, "model.safetensors"))
    with torch.no_grad():
        network.head.weight.copy_(weights["classifier.weight"][..., None, None])
        network.head.bias.copy_(weights["classifier.bias"])
    source = photos(data, work)
    options = TeacherOptions(labels=IMAGENET, size=(224, 224), layout="nhwc", mean=[128 / 255], std=[64 / 255])
    return own(network, options, read_checked(source, None)).folder / "model.onnx", source, options


def whisper(data, work):
    task = task_from_labels(read_checked(data / "speech_commands/manifest.csv", None), None, ["yes"], [], 0.9, True)
    options = TeacherOptions(labels=task.teacher.spec.labels, sample_rate=16_000)
    calibrating = task.fitting.at_most(CALIBRATION_ROWS).rows.index
    train = task.data.where(task.data.rows.held_out | task.data.rows.index.isin(calibrating))
    return task.teacher.folder / "model.onnx", listing(task.data, train, work / "clips.csv"), options


def by_onnx_runtime(model, source, options, work):
    from onnxruntime.quantization import quantize_static  # after edgesift has turned its telemetry off

    rows = split(read_checked(source, None).with_columns(target=False), 0.95)
    teacher, train = own(model, options, rows), rows.part("train")
    windows = KINDS[rows.kind].first_windows(teacher.spec.input, train.at_most(min(CALIBRATION_ROWS, len(train) // 2)))
    runs = iter(calibration_runs(teacher, windows))
    logging.disable(logging.WARNING)
    quantize_static(model, work / "static.onnx", SimpleNamespace(get_next=lambda: next(runs, None)))
    result = onnx.load(work / "static.onnx")
    before, after = milliseconds(teacher, result, windows)
    return judge_on(teacher, rows.part("test"), by_labels=True).compare(result), before / after


def main(data, *names):
    lines = [
        "| model | test rows | float accuracy | edgesift: points lost, agreement, speed | quantize_static |",
        "| --- " * 5 + "|",
    ]
    for name in names or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            model, source, options = MODELS[name](Path(data), work)
            ours = quantize(model, source, work / "out", teacher_options=options)
            results = (
                (ours.test, ours.float_milliseconds / ours.int8_milliseconds),
                by_onnx_runtime(model, source, options, work),
            )
            cells = " | ".join(f"{each.drop:.1f}, {each.agreement:.1%}, {speed:.1f}x" for each, speed in results)
            lines.append(f"| {name} | {ours.test.rows} | {ours.test.float_accuracy:.1%} | {cells} |")
            print(ours, lines[-1], sep="\n", file=sys.stderr)
    print(*lines, sep="\n")


MODELS = {"ResNet-50": resnet, "MobileNetV4": mobilenet_v4, "Whisper": whisper}

if __name__ == "__main__":
    main(*sys.argv[1:])
