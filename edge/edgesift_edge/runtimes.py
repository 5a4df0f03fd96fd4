"""The runtimes that can run a filter, behind one call: float features in, a score out."""

import importlib
import importlib.util
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from edgesift_proto.arrays import Floats
from edgesift_proto.bundle import FILTER_ONNX, FILTER_TFLITE
from edgesift_proto.errors import RuntimeUnusableError, suggestion
from edgesift_proto.onnx_session import open_session


class Runtime(Protocol):
    def __call__(self, features: Floats, /) -> float:
        """The score of one input. Any number of threads may call at once."""


class TfliteRuntime:
    """LiteRT, or its forerunner tflite-runtime.

    `portable` turns XNNPACK off. The kernels that remain round in fixed point, as Arm and microcontroller builds do.
    """

    def __init__(self, folder: Path, package: str = "ai_edge_litert", portable: bool = False) -> None:
        try:
            module = importlib.import_module(f"{package}.interpreter")
            kernels = module.OpResolverType["BUILTIN_WITHOUT_DEFAULT_DELEGATES" if portable else "AUTO"]
            self._interpreter = module.Interpreter(
                model_content=(folder / FILTER_TFLITE).read_bytes(),
                num_threads=1,
                experimental_op_resolver_type=kernels,
            )
            self._interpreter.allocate_tensors()
        except (ImportError, RuntimeError, ValueError) as error:
            raise RuntimeUnusableError(f"{package.replace('_', '-')} cannot run the filter: {error}") from error
        (source,), (result,) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        self._input, self._output = self._interpreter.tensor(source["index"]), self._interpreter.tensor(result["index"])
        self._input_scale, self._input_zero = map(np.float32, source["quantization"])
        self.score_step, self._output_zero = result["quantization"]
        self._lock = threading.Lock()

    def __call__(self, features: Floats) -> float:
        steps = features / self._input_scale
        np.rint(steps, out=steps)
        steps += self._input_zero
        steps.clip(-128, 127, out=steps)
        with self._lock:
            self._input()[0] = steps
            self._interpreter.invoke()
            level = self._output().item()
        return float(np.float32(self.score_step * (level - self._output_zero)))


class OnnxRuntime:
    def __init__(self, folder: Path) -> None:
        self._session = open_session(folder / FILTER_ONNX, threads=1)
        self._name = self._session.get_inputs()[0].name

    def __call__(self, features: Floats) -> float:
        return float(self._session.run(None, {self._name: features[None]})[0].item())


# Fastest first: the name, the package that it needs, and how to start it.
_RUNTIMES: dict[str, tuple[str, Callable[[Path], Runtime]]] = {
    "litert": ("ai_edge_litert", TfliteRuntime),
    "onnx": ("onnxruntime", OnnxRuntime),
    "tflite-runtime": ("tflite_runtime", partial(TfliteRuntime, package="tflite_runtime")),
}


def fastest_installed() -> str:
    for name, (package, _) in _RUNTIMES.items():
        if importlib.util.find_spec(package):
            return name
    raise RuntimeUnusableError("no runtime is installed; install ai-edge-litert, onnxruntime or tflite-runtime")


def open_runtime(name: str, folder: Path) -> Runtime:
    if name not in _RUNTIMES:
        raise RuntimeUnusableError(f"unknown runtime {name!r}; {suggestion(str(name), _RUNTIMES)}")
    return _RUNTIMES[name][1](folder)
