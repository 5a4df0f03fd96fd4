"""What watching a fleet costs, and how often the monitor's interval is right.

python benchmarks/fleet.py recording DATA_FOLDER KEYWORD_BUNDLE
python benchmarks/fleet.py monitoring WORK_FOLDER
python benchmarks/fleet.py coverage
"""

import re
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import grpc
import numpy as np
import pandas as pd

from edgesift import Filter
from edgesift_cloud.fleet import tables
from edgesift_cloud.fleet.store import Store
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1.inference_pb2_grpc import InferenceStub
from edgesift_tools.monitor.estimates import live_recall

EDGESIFT = Path(sys.executable).with_name("edgesift")
CALLERS, SECONDS, REPEATS = 16, 3, 5
EVENTS, DEVICES, HOURS = 1_000_000, 1000, 7 * 24


def recording(data, bundle):
    """Servers with one thread each take turns. A message is one clip and one tally, as a device sends them."""
    manifest = Filter(bundle).manifest
    clip = manifest.input.pack(manifest.input.decode(min(Path(data, "speech_commands/yes").iterdir())))
    clip.origin.filter, clip.origin.audit_rate = manifest.id, 0.01

    def rate(stub):
        def call(device):
            tally = pb.Tally(id=uuid.uuid4().hex, filter=manifest.id, scores=[1] * len(tables.BINS))
            request = pb.ClassifyRequest(samples=[clip], device=str(device), filter=manifest.id, tallies=[tally])
            count = 0
            while time.perf_counter() < start + SECONDS:
                request.samples[0].event_id = uuid.uuid4().hex
                request.tallies[0].forwarded = count = count + 1
                assert stub.Classify(request).answers[0].prediction.label
            return count

        start = time.perf_counter()
        with ThreadPoolExecutor(CALLERS) as pool:
            return sum(pool.map(call, range(CALLERS))) / (time.perf_counter() - start)

    with ExitStack() as stack:
        folder, stubs = stack.enter_context(tempfile.TemporaryDirectory()), {}
        for name, options in {
            "no store": [],
            "--store": ["--store", f"{folder}/events.db"],
            "--store --keep-samples": ["--store", f"{folder}/samples.db", "--keep-samples"],
        }.items():
            # All of a server is on one core, so that recording cannot borrow another.
            command = ["taskset", "-c", "0", EDGESIFT, "serve", bundle, "--port", "0", "--threads", "1", *options]
            server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(server.terminate)
            address = next(found[0] for line in server.stderr if (found := re.search(r"127\.0\.0\.1:\d+", line)))
            stubs[name] = InferenceStub(stack.enter_context(grpc.insecure_channel(address)))
        runs = [list(map(rate, stubs.values())) for _ in range(REPEATS)]
    for name, each in zip(stubs, rates := np.median(runs, axis=0), strict=True):
        print(f"{name}: {each:.1f} clips a second, {1 - each / rates[0]:.1%} fewer")


def fill(store):
    """A week of two filters, with a tally an hour from each device."""
    random, now = np.random.default_rng(0), time.time()

    def of_devices(numbers, **columns):
        filters = np.where(numbers % 10, "older", "newer")
        frame = pd.DataFrame({"model": "kws", "device": numbers.astype(str), "filter": filters, **columns})
        return frame.assign(id=[uuid.uuid4().hex for _ in numbers]).to_dict("records")

    promise = pb.Promise(recall=0.95).SerializeToString()
    # The newer filter is heard of an hour later, so the older one's events are summed a second time, from then on.
    first_heard = now - 3590 * (HOURS - (np.arange(DEVICES) % 10 == 0))
    heard = of_devices(np.arange(DEVICES), received=first_heard, stale=0, promise=promise)
    store.write({tables.devices: heard, tables.filters: heard})
    for hour in range(HOURS):
        count, received = (EVENTS + hour) // HOURS, now - 3590 * (HOURS - hour)
        audit = random.random(count) < 0.3
        target = random.random(count) < np.where(audit, 0.0003, 0.5)
        events = {"audit": audit.astype(int), "target": target.astype(int), "label": np.where(target, "yes", "up")}
        events |= {"version": "a", "key": "", "score": 1.0, "audit_rate": 0.01, "confidence": 0.9}
        counts = dict.fromkeys(tables.BINS, 6) | {"forwarded": 4, "rejected": 188}
        store.write(
            {
                tables.events: of_devices(random.integers(DEVICES, size=count), received=received, **events),
                tables.tallies: of_devices(np.arange(DEVICES), received=received, **counts),
                tables.devices: [each | {"received": received} for each in heard],
            }
        )


def monitoring(work):
    if not (path := Path(work, "million.db")).exists():
        with Store(path, create=True) as store:
            fill(store)
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        printed = subprocess.run(
            [EDGESIFT, "monitor", "--store", path, "--last", "30d"], capture_output=True, text=True
        ).stdout
        times.append(time.perf_counter() - start)
    print(f"{printed}{median(times):.2f} s, from the command's start to its end")


def coverage():
    random = np.random.default_rng(0)
    print("| targets | audit rates | at 80% recall | at 95% | at 99.5% |\n" + "| --- " * 5 + "|")
    for targets, rates in ((200, [0.01]), (300, [0.2]), (20_000, [0.01]), (5000, [0.001, 0.01, 0.3])):
        shares, weights = [], 1 / np.array(rates)
        for recall in (0.8, 0.95, 0.995):
            happened = random.poisson(targets / len(rates), (1000, len(rates)))
            found = random.binomial(happened, recall)
            audited = random.binomial(happened - found, rates)
            sums = zip(found.sum(1), audited @ weights, audited @ weights**2, strict=True)
            estimates = [live_recall(*each, weights.max()) for each in sums]
            shares.append(f"{np.mean([each.low <= recall <= each.high for each in estimates]):.1%}")
        print(f"| {targets:,} | {', '.join(f'{each * 100:g}%' for each in rates)} | {' | '.join(shares)} |")


if __name__ == "__main__":
    {part.__name__: part for part in (recording, monitoring, coverage)}[sys.argv[1]](*sys.argv[2:])
