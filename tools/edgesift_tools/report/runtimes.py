"""What each runtime needs to run the filter, and how far they agree."""

import statistics
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from ai_edge_litert import schema_py_generated as schema

from edgesift_edge.features import featurizer
from edgesift_edge.filter import probe_input
from edgesift_proto.bundle import FILTER_ONNX, FILTER_TFLITE
from edgesift_proto.manifests import DeviceManifest
from edgesift_tools.scoring import all_runtimes

_TIMED_RUNS = 50


@dataclass(frozen=True)
class Agreement:
    """How one file in one runtime compares with the filter's default runtime."""

    name: str
    file: str
    file_bytes: int
    same_score: float
    same_decision: float
    largest_gap_steps: int


@dataclass(frozen=True)
class RuntimeFigures(Agreement):
    """Latency is the network's alone, on one thread of the measuring machine."""

    arena_bytes: int
    latency_microseconds: float


def runtime_figures(folder: Path, manifest: DeviceManifest, scores: pd.DataFrame) -> list[RuntimeFigures]:
    example = probe_input(manifest.probes[0].pattern, featurizer(manifest.input, manifest.features).shape)
    arena = arena_bytes((folder / FILTER_TFLITE).read_bytes())
    figures = []
    for name, run in all_runtimes(folder).items():
        seconds = []
        for _ in range(_TIMED_RUNS):
            start = time.perf_counter()
            run(example)
            seconds.append(time.perf_counter() - start)
        latency = round(statistics.median(seconds) * 1e6, 1)
        agreement = asdict(_agreement(name, folder, manifest, scores))
        figures.append(RuntimeFigures(**agreement, arena_bytes=arena, latency_microseconds=latency))
    return figures


def mobile_figures(folder: Path, manifest: DeviceManifest, scores: pd.DataFrame) -> list[Agreement]:
    return [_agreement(name, folder, manifest, scores) for name in scores.columns if name.startswith("mobile-")]


def _agreement(name: str, folder: Path, manifest: DeviceManifest, scores: pd.DataFrame) -> Agreement:
    gaps = ((scores[name] - scores.score).abs() / manifest.score_step).round()
    file = FILTER_ONNX if name.endswith("onnx") else FILTER_TFLITE
    return Agreement(
        name=name,
        file=file,
        file_bytes=(folder / file).stat().st_size,
        same_score=float((gaps == 0).mean()),
        same_decision=float(((scores[name] >= manifest.threshold) == scores.forward).mean()),
        largest_gap_steps=int(gaps.max()),
    )


def arena_bytes(tflite: bytes) -> int:
    """The most bytes of activations that are alive at once: the least arena, before a runtime's own bookkeeping."""
    graph = schema.ModelT.InitFromPackedBuf(tflite).subgraphs[0]
    born = dict.fromkeys(graph.inputs, 0) | {operator.outputs[0]: at for at, operator in enumerate(graph.operators)}
    last_read = {tensor: at for at, operator in enumerate(graph.operators) for tensor in operator.inputs}
    alive = np.zeros(len(graph.operators), np.int64)
    for tensor, start in born.items():
        alive[start : last_read.get(tensor, start) + 1] += np.prod(graph.tensors[tensor].shape)
    return int(alive.max())
