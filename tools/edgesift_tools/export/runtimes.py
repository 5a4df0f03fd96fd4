"""Runs the mobile files as an app does: raw input in, a score out."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter

from edgesift_proto.arrays import Array
from edgesift_proto.bundle import FILTER_ONNX, FILTER_TFLITE
from edgesift_proto.kinds.base import Features, Input
from edgesift_proto.onnx_session import open_session
from edgesift_tools.export.fronts import Front, front_for
from edgesift_tools.export.graphs import mobile_graphs

# From a decoded sample to its score. Any number of threads may call at once.
Scorer = Callable[[Any], float]


def draft_runtimes(device_folder: Path, spec: Input, features: Features) -> dict[str, Scorer]:
    """For setting the threshold: the finished files differ from these in that one constant."""
    front = front_for(spec, features)
    return mobile_runtimes(mobile_graphs(device_folder, front, 0.0), front)


def stored_runtimes(folder: Path, spec: Input, features: Features) -> dict[str, Scorer]:
    files = {name: (folder / name).read_bytes() for name in (FILTER_ONNX, FILTER_TFLITE)}
    return mobile_runtimes(files, front_for(spec, features))


def mobile_runtimes(files: Mapping[str, bytes], front: Front) -> dict[str, Scorer]:
    session = open_session(files[FILTER_ONNX], threads=1)
    name = session.get_inputs()[0].name
    interpreter, lock = Interpreter(model_content=files[FILTER_TFLITE], num_threads=1), threading.Lock()
    interpreter.allocate_tensors()
    source, result = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]

    def in_litert(values: Array) -> float:
        with lock:
            interpreter.set_tensor(source, values)
            interpreter.invoke()
            return float(interpreter.get_tensor(result).item())

    def in_onnx(values: Array) -> float:
        return float(session.run(["score"], {name: values})[0].item())

    return {
        "mobile-litert": lambda clean: max(map(in_litert, front.inputs(clean, fixed_size=True))),
        "mobile-onnx": lambda clean: max(map(in_onnx, front.inputs(clean, fixed_size=False))),
    }
