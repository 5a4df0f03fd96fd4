"""What each runtime needs to run the filter, and how far they agree."""

import statistics
import time
from dataclasses import dataclass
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
class RuntimeFigures:
    """Agreement is with the first runtime. Latency is the network's alone, on one thread of the measuring machine."""

    name: str
    file: str
    file_bytes: int
    arena_bytes: int
    latency_microseconds: float
    same_score: float
    same_decision: float
    largest_gap_steps: int


def runtime_figures(folder: Path, manifest: DeviceManifest, scores: pd.DataFrame) -> list[RuntimeFigures]:
    example = probe_input(manifest.probes[0].pattern, featurizer(manifest.input, manifest.features).shape)
    arena = arena_bytes((folder / FILTER_TFLITE).read_bytes())
    runtimes = all_runtimes(folder)
    first = scores[next(iter(runtimes))]
    figures = []
    for name, run in runtimes.items():
        seconds = []
        for _ in range(_TIMED_RUNS):
            start = time.perf_counter()
            run(example)
            seconds.append(time.perf_counter() - start)
        gaps = ((scores[name] - first).abs() / manifest.score_step).round()
        file = FILTER_ONNX if name == "onnx" else FILTER_TFLITE
        figures.append(
            RuntimeFigures(
                name=name,
                file=file,
                file_bytes=(folder / file).stat().st_size,
                arena_bytes=arena,
                latency_microseconds=round(statistics.median(seconds) * 1e6, 1),
                same_score=float((gaps == 0).mean()),
                same_decision=float(((scores[name] >= manifest.threshold) == (first >= manifest.threshold)).mean()),
                largest_gap_steps=int(gaps.max()),
            )
        )
    return figures


def arena_bytes(tflite: bytes) -> int:
    """The most bytes of activations that are alive at once: the least arena, before a runtime's own bookkeeping."""
    graph = schema.ModelT.InitFromPackedBuf(tflite).subgraphs[0]
    born = dict.fromkeys(graph.inputs, 0) | {operator.outputs[0]: at for at, operator in enumerate(graph.operators)}
    last_read = {tensor: at for at, operator in enumerate(graph.operators) for tensor in operator.inputs}
    alive = np.zeros(len(graph.operators), np.int64)
    for tensor, start in born.items():
        alive[start : last_read.get(tensor, start) + 1] += np.prod(graph.tensors[tensor].shape)
    return int(alive.max())
