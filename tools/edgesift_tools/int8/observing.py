"""Runs a float ONNX model on calibration data, and records what its tensors hold."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import version_converter

from edgesift_proto.arrays import Array
from edgesift_proto.errors import DataError, EdgesiftError
from edgesift_proto.onnx_session import open_session
from edgesift_tools.int8.scales import Grid, fitted_grid

Feeds = dict[str, Array]

# The first with a scale for each channel.
_LEAST_OPSET = 13
_VALUES_KEPT = 100_000


def simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """With norms and constants folded, in standard operators."""
    try:
        if next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx")) < _LEAST_OPSET:
            model = version_converter.convert_version(model, _LEAST_OPSET)
            model.ir_version = max(model.ir_version, 7)
        # Old exporters list weights among the inputs, which stops them from being folded.
        weights = {each.name for each in model.graph.initializer}
        for each in [each for each in model.graph.input if each.name in weights]:
            model.graph.input.remove(each)
        with tempfile.TemporaryDirectory() as folder:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
            options.optimized_model_filepath, options.log_severity_level = str(Path(folder, "model.onnx")), 4
            onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
            model = onnx.load(options.optimized_model_filepath)
    except Exception as error:  # the converter's and ONNX Runtime's share no base class
        raise EdgesiftError(f"the model cannot be prepared for quantization: {error}") from error
    used = {"", *(node.domain for node in model.graph.node)}
    for opset in [opset for opset in model.opset_import if opset.domain not in used]:
        model.opset_import.remove(opset)
    return model


class Observations:
    """For each named tensor: its extremes in each run, a sample of its values, and its means along two axes."""

    def __init__(self, model: onnx.ModelProto, names: Sequence[str], runs: Sequence[Feeds]) -> None:
        check_calibration([next(iter(feeds.values())) for feeds in runs])
        exposed = onnx.ModelProto()
        exposed.CopyFrom(model)
        inner = [name for name in names if name not in runs[0]]
        del exposed.graph.output[:]
        exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        session, random = open_session(exposed.SerializeToString()), np.random.default_rng(0)
        self._seen: dict[str, list[tuple[Array, ...]]] = defaultdict(list)
        for feeds in runs:
            for name, values in (feeds | dict(zip(inner, session.run(inner, feeds), strict=True))).items():
                if name in names and values.size and values.ndim > 1:
                    picks = values.reshape(-1)[random.integers(values.size, size=_VALUES_KEPT // len(runs))]
                    means = (
                        values.reshape(*values.shape[:2], -1).mean((0, 2)),
                        values.reshape(-1, values.shape[-1]).mean(0),
                    )
                    self._seen[name].append((np.array([values.min(), values.max()]), picks, *means))

    def __contains__(self, name: str) -> bool:
        """False for a tensor that 8 bits cannot hold, such as an attention mask with minus infinity."""
        return name in self._seen and bool(np.abs([record[0] for record in self._seen[name]]).max() < 1e6)

    def means(self, name: str, channels_last: bool) -> Array:
        return np.asarray(np.mean([record[2 + channels_last] for record in self._seen[name]], 0))

    def grid(self, name: str, method: str) -> Grid:
        extremes = np.array([record[0] for record in self._seen[name]], float)
        low, high = extremes[:, 0].min(), extremes[:, 1].max()
        if method == "least squares":
            return fitted_grid(np.concatenate([record[1] for record in self._seen[name]]), low, high)
        return Grid.covering(*(np.median(extremes, 0) if method == "usual extremes" else (low, high)))


METHODS = ("least squares", "usual extremes", "extremes")


def check_calibration(batches: Sequence[Array]) -> None:
    if not sum(map(len, batches)):
        raise DataError("there are no samples to calibrate on")
    if not all(np.isfinite(batch).all() for batch in batches):
        raise DataError("the calibration samples hold NaN or infinite values")
    if all(np.array_equal(sample, batches[0][0]) for batch in batches for sample in batch):
        raise DataError("the calibration samples are all the same")
