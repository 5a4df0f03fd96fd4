"""Quantizes a cloud model as far as its accuracy allows, and measures what that bought."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from edgesift_cloud.model import CloudModel
from edgesift_proto.arrays import Array, Floats
from edgesift_proto.bundle import MODEL_ONNX
from edgesift_proto.onnx_session import open_session
from edgesift_tools.int8.observing import METHODS, Feeds
from edgesift_tools.int8.static import Quantizer
from edgesift_tools.progress import say, track
from edgesift_tools.shelf import Shelf
from edgesift_tools.teachers.teacher import Teacher

_CALIBRATION_BATCH = 4
_SENSITIVITY_ROWS = 8
_TIMING_SECONDS = 1.0


@dataclass(frozen=True)
class Comparison:
    """The INT8 model against the float one on the same rows. `drop` is in points of accuracy, or else of agreement."""

    rows: int
    agreement: float
    float_accuracy: float | None
    int8_accuracy: float | None
    drop: float


@dataclass(frozen=True)
class Attempt:
    model: onnx.ModelProto
    calibration: str
    layers: int
    float_layers: tuple[str, ...]
    comparison: Comparison


class Judge:
    """Compares models with the float one. `truth` holds class numbers, -1 for a class that the model lacks."""

    def __init__(self, teacher: Teacher, windows: Shelf, truth: Array | None) -> None:
        self.teacher, self.windows, self._truth = teacher, windows, truth

    @cached_property
    def _float(self) -> Floats:
        return self.outputs(None, len(self.windows))

    def outputs(self, model: onnx.ModelProto | None, rows: int) -> Floats:
        runner = self.teacher.model
        if model is not None:
            runner = CloudModel(self.teacher.folder, self.teacher.spec, replacement=model.SerializeToString())
        parts = np.array_split(np.arange(rows), -(-rows // 64))
        return np.concatenate([runner.raw_outputs(self.windows.take(part)) for part in parts])

    def compare(self, model: onnx.ModelProto) -> Comparison:
        outputs = self.outputs(model, len(self.windows))
        before, after, agreement = (
            self._answers(self._float),
            self._answers(outputs),
            self.agreement(self._float, outputs),
        )
        if self._truth is None or before.shape[1] > 1:
            return Comparison(len(before), agreement, None, None, 100 * (1 - agreement))
        float_accuracy, int8_accuracy = (float((each[:, 0] == self._truth).mean()) for each in (before, after))
        return Comparison(len(before), agreement, float_accuracy, int8_accuracy, 100 * (float_accuracy - int8_accuracy))

    def agreement(self, first: Floats, second: Floats) -> float:
        return float((self._answers(first) == self._answers(second)).all(1).mean())

    def error(self, model: onnx.ModelProto) -> float:
        found = self.outputs(model, min(_SENSITIVITY_ROWS, len(self.windows)))
        return float(np.square(found - self._float[: len(found)]).mean())

    def _answers(self, outputs: Floats) -> Array:
        spec = self.teacher.spec
        if spec.multilabel or outputs.shape[1] == 1:
            return outputs >= (0.5 if spec.output == "probabilities" else 0)
        return np.asarray(outputs.argmax(1)[:, None])


def calibration_runs(teacher: Teacher, windows: Shelf) -> list[Feeds]:
    size = teacher.model.fixed_batch or _CALIBRATION_BATCH
    parts = np.array_split(np.arange(len(windows)), -(-len(windows) // size))
    return [teacher.model.feeds(windows.take(part)) for part in parts]


def search(model: onnx.ModelProto, calibration: Shelf, judge: Judge, max_drop: float) -> Attempt | None:
    """The first way that loses no more than `max_drop` or, if none does, the best. None if nothing can be INT8.

    It tries each calibration, and then keeps ever more of the most sensitive layers in float, up to half.
    """
    quantizer = Quantizer(model, calibration_runs(judge.teacher, calibration))
    layers = quantizer.layers
    tried: list[Attempt] = []

    def attempt(method: str, keep_float: tuple[str, ...] = ()) -> bool:
        written = quantizer.write(method, keep_float)
        tried.append(Attempt(written, method, len(layers), keep_float, judge.compare(written)))
        drop = tried[-1].comparison.drop
        tried.sort(key=lambda each: each.comparison.drop)
        say(f"INT8 by {method}, {len(keep_float)} of {len(layers)} layers in float: {drop:.2f} points lost")
        del tried[1:]
        return tried[0].comparison.drop <= max_drop + 1e-9

    if not layers:
        return None
    if not any(map(attempt, METHODS)):
        method = tried[0].calibration
        harm = {
            each: judge.error(quantizer.write(method, set(layers) - {each}))
            for each in track(layers, "Finding sensitive layers")
        }
        worst = sorted(layers, key=lambda each: -harm[each])
        counts = sorted({min(2**power, len(layers) // 2) for power in range(len(layers).bit_length())} - {0})
        any(attempt(method, tuple(worst[:count])) for count in counts)
    return tried[0]


def milliseconds(teacher: Teacher, model: onnx.ModelProto, windows: Shelf) -> tuple[float, float]:
    """The least processor time for one sample on one thread: the float model's, and `model`'s, taking turns."""
    feeds = teacher.model.feeds(windows.take([0]))
    sessions = [open_session(each, threads=1) for each in (teacher.folder / MODEL_ONNX, model.SerializeToString())]
    times: list[list[float]] = [[], []]
    while len(times[0]) < 5 or (sum(times[0]) < _TIMING_SECONDS and len(times[0]) < 1000):
        for session, taken in zip(sessions, times, strict=True):
            start = time.thread_time()
            session.run(None, feeds)
            taken.append(time.thread_time() - start)
    return 1000 * min(times[0]), 1000 * min(times[1])
