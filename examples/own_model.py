"""Takes a model that already exists, and data with no labels, to a filter and to INT8: own_model.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import skl2onnx
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from edgesift_tools.build import build
from edgesift_tools.options import TeacherOptions
from edgesift_tools.quantize import quantize

folder = Path(sys.argv[1])
folder.mkdir()

# What a team already has: a model in ONNX, and the inputs that it has been getting.
inputs, digits = load_digits(return_X_y=True)
inputs = (inputs / 16).astype(np.float32)
model = MLPClassifier((256, 128), random_state=0).fit(inputs[:600], digits[:600])
exported = skl2onnx.to_onnx(model, inputs[:1], options={"zipmap": False})
(folder / "digits.onnx").write_bytes(exported.SerializeToString())
np.save(folder / "traffic.npy", inputs[600:])

names = TeacherOptions(labels=list("0123456789"))
report = build(
    folder / "traffic.npy",
    folder / "bundle",
    teacher=folder / "digits.onnx",
    teacher_options=names,
    targets=["2", "5", "7"],
    max_size="12KB",
)
print(report.certificate.sentence())

result = quantize(folder / "digits.onnx", folder / "traffic.npy", folder / "int8")
print(f"{result.float_bytes} bytes became {result.int8_bytes}; agreement {result.held_out.agreement:.1%}")
