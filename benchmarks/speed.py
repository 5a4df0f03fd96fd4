"""Times a decision through each interface, on a small and a large sample of each kind.

python benchmarks/speed.py DATA_FOLDER WORK_FOLDER

The work folder is the one that quality.py wrote. Server and client share the machine.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from edgesift import Audio, Cascade, Client, Filter, Pixels
from edgesift_cloud import Server
from edgesift_tools.data.sources import read_data
from quality import TASKS

# For each task: a decoded sample of the usual size and a large one, both made from a target.
SAMPLES = {
    "keywords": lambda spec, path: {
        "1 s": Audio(spec.decode(path), 16_000),
        "60 s at 48 kHz": Audio(np.tile(np.repeat(spec.decode(path), 3), 60), 48_000),
    },
    "photos": lambda spec, path: {
        "224x224": Pixels(np.asarray(Image.open(path))),
        "1920x1080": Pixels(np.asarray(Image.open(path).resize((1920, 1080)))),
    },
    "intents": lambda spec, text: {"one request": text, "10,000 characters": (f"{text} " * 1000)[:10_000]},
    "thyroid": lambda spec, row: {"one row": row},
}


def median_ms(call, *arguments):
    times = []
    while len(times) < 3 or (sum(times) < 1 and len(times) < 5000):
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return f"{1000 * statistics.median(times):.3g}"


def command(*words):
    subprocess.run([Path(sys.executable).with_name("edgesift"), *words], check=True, capture_output=True)


def main(data, work):
    print("| task | sample | `Filter.score` | in ONNX Runtime | `Cascade.classify`, forwarded | `Client.classify` |")
    print("| --- " * 6 + "|")
    for name, make in SAMPLES.items():
        bundle, rows = work / f"{name}-0", read_data(data / TASKS[name].data).part("test")
        gate = Filter(bundle)
        target = max(list(rows.where(rows.rows.label.isin(gate.manifest.targets)))[:20], key=gate.score)
        with (
            Server(bundle, port=0) as server,
            tempfile.TemporaryDirectory() as outbox,
            Cascade(bundle, server.address, outbox=outbox) as cascade,
            Client(server.address) as client,
        ):
            calls = (gate.score, Filter(bundle, "onnx").score, cascade.classify, client.classify)
            for size, sample in make(gate.manifest.input, target).items():
                assert cascade.classify(sample).status == "answered"
                print(f"| {name} | {size} |", " | ".join(median_ms(call, sample) for call in calls), "|")
    clip = next(iter(read_data(data / TASKS["keywords"].data)))
    print(f"\n`edgesift --help`: {median_ms(command, '--help')} ms")
    print(f"`edgesift run` on one clip: {median_ms(command, 'run', work / 'keywords-0', clip)} ms")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
