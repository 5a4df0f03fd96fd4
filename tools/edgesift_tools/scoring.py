"""Runs a bundle's exported files, and nothing else, on rows of data."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from edgesift_cloud.reading import Reading
from edgesift_edge.features.base import Featurizer
from edgesift_edge.runtimes import OnnxRuntime, Runtime, TfliteRuntime
from edgesift_proto.arrays import Array
from edgesift_proto.errors import SampleError
from edgesift_proto.kinds.base import Input
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.progress import each_of
from edgesift_tools.shelf import Shelf
from edgesift_tools.teachers.teacher import Teacher


def all_runtimes(device_folder: Path) -> dict[str, Runtime]:
    """The runtimes of `device/`. Figures are those of the first."""
    return {
        "litert": TfliteRuntime(device_folder),
        "onnx": OnnxRuntime(device_folder),
        "litert-portable": TfliteRuntime(device_folder, portable=True),
    }


def filter_scores(
    data: Dataset,
    spec: Input,
    features: Featurizer,
    runtimes: Mapping[str, Runtime],
    title: str,
    exports: Mapping[str, Callable[[Any], float]] | None = None,
) -> pd.DataFrame:
    """Each row's score in each runtime, reached as `Filter.score` reaches it. `exports` take the decoded sample."""
    whole = exports or {}

    def score(sample: object) -> list[float]:
        clean = spec.decode(sample)
        by_window = ([run(window) for run in runtimes.values()] for window in features(clean))
        return [*(max(scores) for scores in zip(*by_window, strict=True)), *(run(clean) for run in whole.values())]

    return pd.DataFrame(list(each_of(data, score, title)), data.rows.index, [*runtimes, *whole], dtype=float)


def cloud_answers(data: Dataset, teacher: Teacher, targets: Sequence[str], *, as_sent: bool = True) -> pd.DataFrame:
    """The cloud model's `answer` for each row, and the `bytes` that sending it takes.

    `as_sent` puts each sample through the wire format first, lossy compression included.
    """
    spec: Input = teacher.spec.input

    def received(sample: object) -> tuple[Array, float]:
        clean = spec.decode(sample)
        if as_sent:
            with suppress(SampleError):  # too long to send: the model can still judge it here
                message = spec.pack(clean)
                return spec.unpack(message), message.ByteSize()
        return spec.windows(clean), np.nan

    shelf, ends, sizes = Shelf(), [], []
    for windows, size in each_of(data, received, "Preparing the cloud's input"):
        shelf.extend(windows)
        ends.append(len(shelf))
        sizes.append(size)
    reading = Reading(teacher.spec, targets)
    by_row = np.split(reading.probabilities(teacher.logits(shelf)), ends)[:-1]
    return pd.DataFrame({"answer": [reading.answer(rows).label for rows in by_row], "bytes": sizes}, data.rows.index)
