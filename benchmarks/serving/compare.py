"""Serves the same models from edgesift, Triton, MLServer and mosec, and prints a table for each load.

    benchmarks/serving/install.sh PEERS
    python benchmarks/serving/compare.py PEERS small [LOAD ...]
    python benchmarks/serving/compare.py PEERS photos|accuracy DATA_FOLDER WORK_FOLDER

The work folder is the one that quality.py wrote. Every server has the first core, and the load the second. For each
load, each peer runs in the best of its settings by a trial, and then the servers take turns.
"""

import argparse
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import loads
import models
import numpy as np
import servers
from loads import measure

from edgesift import Filter
from edgesift_proto.bundle import read_manifest
from edgesift_proto.manifests import CloudManifest

EVERYONE = ("edgesift", "Triton", "MLServer", "mosec")
# The load, its items in a request, and who takes part.
SMALL_LOADS = {
    "tasks": (loads.tasks, 1, EVERYONE),
    "threads": (loads.threads, 1, EVERYONE[:3]),
    "connections": (loads.connections(32), 1, EVERYONE),
    "batches": (loads.connections(32), 32, EVERYONE),
}
# Microseconds of delay, instances, the largest batch, and SCHED_BATCH.
TRITON_SETTINGS = (0, 1, 1024, False), (0, 1, 1024, True), (0, 2, 1024, True), (500, 1, 1024, True), (2000, 1, 32, True)
# The largest batch, workers, and SCHED_BATCH.
MOSEC_SETTINGS = (8, 1, False), (16, 1, False), (16, 1, True), (32, 1, True), (16, 2, True)
EVENT_RATE = 0.01


def contest(title, groups, load, items, seconds, repeats):
    """Each group is one server in several settings. Gives the items a second of each."""
    chosen = [max(group, key=lambda each: measure(each, load, items, seconds / 2)[0]) for group in groups]
    runs = [[measure(server, load, items, seconds) for server in chosen] for _ in range(repeats)]
    print(f"\n{title}\n\n| server | setting | items/s | lowest to highest | CPU µs an item | p50 ms | p99 ms | ratio |")
    print("| --- " * 8 + "|")
    medians = np.median(runs, axis=0)
    for server, (rate, cpu, p50, p99), rates in zip(chosen, medians, np.array(runs)[..., 0].T, strict=True):
        spread = f"{rates.min():,.0f} to {rates.max():,.0f}"
        figures = f"{rate:,.0f} | {spread} | {cpu:,.0f} | {p50:.1f} | {p99:.1f} | {medians[0, 0] / rate:.2f}"
        print(f"| {server.name} | {server.setting} | {figures} |", flush=True)
    return medians[:, 0]


def small(options, start):
    bundle, items = models.small_model(Path(start(tempfile.TemporaryDirectory()), "small"))
    peer = options.peers, bundle / "model.onnx", items[:1]
    settings = {
        "edgesift": lambda: [servers.edgesift(bundle, items[:1])],
        "Triton": lambda: [servers.triton(*peer, 10, *each) for each in TRITON_SETTINGS],
        "MLServer": lambda: [servers.mlserver(*peer, batch) for batch in (1, 16, 32)],
        "mosec": lambda: [servers.mosec(*peer, *each) for each in MOSEC_SETTINGS],
    }
    groups = {name: list(map(start, make())) for name, make in settings.items() if name in options.servers}
    others = [[start(servers.edgesift(bundle, items[:1], "HTTP"))], [start(servers.bare_grpcio(items[:1]))]]
    assert len({tuple(each.labels(items, models.DIGITS)) for group in groups.values() for each in group}) == 1
    for name in options.arguments or SMALL_LOADS:
        load, count, names = SMALL_LOADS[name]
        entrants = [group for each, group in groups.items() if each in names]
        entrants += others * (load not in (loads.tasks, loads.threads))
        contest(name, entrants, load, items[:count], options.seconds, options.repeats)


class Photos:
    """The test rows as the SDK sends them, and the model in both its forms."""

    def __init__(self, options):
        from edgesift_tools.data.sources import read_data

        data, work = (Path(each).resolve() for each in options.arguments)
        self.int8, manifest = read_manifest(work / "photos-0", CloudManifest)
        self.float = models.float_resnet(work / "photos-float", data / "imagenette/manifest.csv", manifest.targets)
        self.rows = read_data(data / "imagenette/manifest.csv").part("test")
        self.spec, self.gate, self.peers = manifest.model, Filter(work / "photos-0"), options.peers
        self.one = [self.sent(next(iter(self.rows)))]

    def sent(self, path):
        return self.spec.input.pack(self.spec.input.decode(path)).media

    def in_triton(self, folder, batch):
        return servers.triton(self.peers, folder / "model.onnx", self.one, len(self.spec.labels), 0, 1, batch, True)


def photos(options, start):
    data = Photos(options)
    groups = []
    for name, folder in (("INT8", data.int8), ("float", data.float)):
        groups.append([start(servers.edgesift(folder, data.one, name))])
        groups.append([start(data.in_triton(folder, batch)) for batch in (1, 4)])
        for server in groups[-1]:
            server.setting = f"{name}, {server.setting}"
    rates = contest("ResNet-50", groups, loads.connections(8), data.one, options.seconds, options.repeats)
    passed = np.array([data.gate.score(path) >= data.gate.threshold for path in data.rows])
    is_target = data.rows.rows.label.isin(data.gate.manifest.targets).to_numpy()
    recall, false = passed[is_target].mean(), passed[~is_target].mean()
    share = EVENT_RATE * recall + (1 - EVENT_RATE) * false
    print(f"\nThe filter forwards {recall:.1%} of targets and {false:.2%} of the rest: {share:.2%} of all photos.")
    print(f"Devices a core at a photo a second: {rates[0] / share:,.0f}, against {rates[3]:,.0f} with float in Triton.")


def accuracy(options, start):
    data = Photos(options)
    files = [data.sent(path) for path in data.rows]
    for server in (start(servers.edgesift(data.int8, data.one)), start(data.in_triton(data.float, 8))):
        labels = [
            label for at in range(0, len(files), 8) for label in server.labels(files[at : at + 8], data.spec.labels)
        ]
        print(f"{server.name}: {np.mean(data.rows.rows.label == labels):.2%} of {len(files)} test photos are right.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, photos, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peers", type=lambda text: Path(text).resolve())
    parser.add_argument("part", choices=parts)
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--servers", nargs="+", choices=EVERYONE, default=EVERYONE)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    chosen = parser.parse_args()
    os.sched_setaffinity(0, {servers.LOAD_CORE})
    with ExitStack() as stack:
        parts[chosen.part](chosen, stack.enter_context)
