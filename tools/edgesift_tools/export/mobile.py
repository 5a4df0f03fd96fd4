"""Writes the export for apps: the two graphs, the conformance vectors, the manifest and the `.proto`."""

from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from edgesift_edge.features import featurizer
from edgesift_edge.runtimes import Runtime
from edgesift_proto.manifests import DeviceManifest
from edgesift_tools.export.fronts import front_for
from edgesift_tools.export.graphs import mobile_graphs
from edgesift_tools.export.manifest import MobileManifest, Vector, write_manifest
from edgesift_tools.export.runtimes import Scorer, mobile_runtimes
from edgesift_tools.export.vectors import tolerance
from edgesift_tools.scoring import all_runtimes

VECTORS = "vectors.bin"
_PROTO = "inference.proto"


def write_mobile(folder: Path, device_folder: Path, device: DeviceManifest, *, covered: bool) -> None:
    """The vectors' scores are those of the Python SDK, so a graph that has drifted from it fails them."""
    front, compute = front_for(device.input, device.features), featurizer(device.input, device.features)
    files = mobile_graphs(device_folder, front, device.threshold)

    def in_python(run: Runtime, clean: Any) -> float:
        return max(map(run, compute(clean)))

    scorers: list[Scorer] = [partial(in_python, run) for run in all_runtimes(device_folder).values()]
    scorers += mobile_runtimes(files, front).values()
    examples = front.examples(lambda clean: (scorers[0](clean) - device.threshold) / device.score_step)
    scores = [[score(example.clean) for score in scorers] for example in examples]

    vectors, patterns = [], b""
    for example, (score, *_) in zip(examples, scores, strict=True):
        vectors.append(
            Vector(
                sample=example.sample,
                dtype=example.pattern.dtype.name,
                shape=example.shape,
                offset=len(patterns),
                size=example.pattern.nbytes,
                score=score,
                forward=score >= device.threshold,
            )
        )
        patterns += example.pattern.tobytes()
    files |= front.other_files()
    files |= {VECTORS: patterns, _PROTO: resources.files("edgesift_proto.v1").joinpath(_PROTO).read_bytes()}
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    changes: dict[str, Any] = {
        "probes": (),
        "tolerance_steps": max(device.tolerance_steps, tolerance(scores, device.score_step)),
    }
    write_manifest(folder, MobileManifest(**asdict(device) | changes, covered=covered, vectors=tuple(vectors)))
