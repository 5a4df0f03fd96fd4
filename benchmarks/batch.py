"""`edgesift batch` against a plain ONNX Runtime script, and on ten times the input.

python benchmarks/batch.py DATA_FOLDER WORK_FOLDER throughput
python benchmarks/batch.py DATA_FOLDER WORK_FOLDER scale [TASK ...]

The work folder is the one that quality.py wrote. Each figure is of a whole process, start-up included. Archives repeat
the tasks' test rows, with 1% targets.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from edgesift import Filter
from edgesift_proto.bundle import MODEL_ONNX
from edgesift_tools.task import read_checked, task_from_labels
from quality import TASKS

EDGESIFT = Path(sys.executable).with_name("edgesift")
EVENT_RATE = 0.01
SMALL = {"photos": 5_000, "keywords": 10_000, "intents": 100_000, "thyroid": 100_000}
# How many photos, and the size that they are enlarged to. The plain script's speed is even, so it gets a fifth.
ARCHIVES = {10_000: None, 2_000: (1920, 1080)}
# Decodes on all cores ahead of the model, which also has all of them. The quickest batch size is found first.
PLAIN = """
import csv, os, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np, onnxruntime
from PIL import Image

model, listing, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = os.cpu_count()
session = onnxruntime.InferenceSession(model, options)
paths = [row["path"] for row in csv.DictReader(open(listing))]

def load(start):
    return np.stack([Image.open(path).convert("RGB").resize((224, 224)) for path in paths[start : start + size]])

with ThreadPoolExecutor() as pool:
    for pixels in pool.map(load, range(0, len(paths), size)):
        print(*session.run(None, {session.get_inputs()[0].name: pixels})[0].argmax(1))
"""


def archive(data, name, count, folder):
    """A listing of `count` test rows, and their labels."""
    source = data / TASKS[name].data
    rows = pd.read_csv(source, dtype=str, keep_default_na=False).query("split == 'test'")
    if "path" in rows:
        rows["path"] = [source.absolute().parent / path for path in rows.path]
    is_target, targets = rows.label.isin(TASKS[name].classes(data)), round(EVENT_RATE * count)
    parts = (rows[is_target], targets), (rows[~is_target], count - targets)
    repeated = (part.sample(frac=1, random_state=0).iloc[np.arange(size) % len(part)] for part, size in parts)
    pd.concat(repeated).sample(frac=1, random_state=0).to_csv(path := folder / f"{name}-{count}.csv", index=False)
    return path


def enlarge(listing, size):
    """Puts JPEGs of a camera's size in the place of the listing's photos."""
    rows = pd.read_csv(listing)
    places = {path: listing.with_name(f"{number}.jpg") for number, path in enumerate(rows.path.unique())}
    for path, place in places.items():
        Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR).save(place, quality=90)
    rows.assign(path=rows.path.map(places)).to_csv(listing, index=False)


def first_rows(listing, count):
    pd.read_csv(listing, nrows=count).to_csv(path := listing.with_name("first.csv"), index=False)
    return path


def proportional_bytes(pid):
    """Of a process and its descendants, with shared pages counted once."""
    total = 0
    with suppress(OSError, IndexError):
        total += 1024 * int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
        for task in Path(f"/proc/{pid}/task").iterdir():
            total += sum(map(proportional_bytes, (task / "children").read_text().split()))
    return total


def processor_clock():
    """Seconds of all cores, for the processes that this one has waited for, and for theirs."""
    return os.times().children_user + os.times().children_system


def measure(*words, weigh=False, clock=time.perf_counter):
    """Seconds, and the peak memory in MB. Weighing slows a process a little."""
    start, peak = clock(), 0
    with subprocess.Popen(map(str, words), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while weigh and process.returncode is None:
            peak = max(peak, proportional_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
    assert process.returncode == 0, words
    return clock() - start, peak / 1024**2


def sifted(bundle, listing, **how):
    return measure(EDGESIFT, "batch", bundle, listing, "--out", listing.with_suffix(".parquet"), **how)


def throughput(data, work, folder):
    bundle, task, batch_size = work / "photos-0", TASKS["photos"], None
    # The bundle serves an INT8 model. The float one that it came from is in the build's cache, or is made again.
    teacher = task_from_labels(read_checked(data / task.data, None), None, task.classes(data), (), 0.95, False).teacher
    plain = [sys.executable, "-c", PLAIN, teacher.folder / MODEL_ONNX]
    for count, size in ARCHIVES.items():
        listing = archive(data, "photos", count, folder)
        if size:
            enlarge(listing, size)
        batch_size = batch_size or min((1, 4, 16, 64), key=lambda each: measure(*plain, first_rows(listing, 128), each))
        theirs = count // 5 / measure(*plain, first_rows(listing, count // 5), batch_size)[0]
        ours = count / sifted(bundle, listing)[0]
        results = pd.read_parquet(listing.with_suffix(".parquet"))
        targets = results[results.input_label.isin(task.classes(data))]
        print(
            f"{count:,} photos, {size or 'as they are'}: the plain script, {batch_size} a batch, {theirs:.0f} a second"
        )
        print(f"edgesift batch: {ours:.0f} a second, {ours / theirs:.1f} times as many")
        print(f"forwarded: {results.forward.mean():.1%} of all, {targets.forward.sum()} of {len(targets)} targets")
    print(Filter(bundle).certificate.sentence())


def scale(data, work, folder, *names):
    print("| task | samples | processor seconds | peak memory | ten times as many | peak memory | times as long |")
    print("| --- " * 7 + "|")
    for name in names or SMALL:
        listings = [archive(data, name, times * SMALL[name], folder) for times in (1, 10)]
        (short, low), (long, high) = (
            sifted(work / f"{name}-0", each, weigh=True, clock=processor_clock) for each in listings
        )
        cells = f"{short:.1f} | {low:.0f} MB | {long:.1f} | {high:.0f} MB | {long / short:.1f}"
        print(f"| {name} | {SMALL[name]:,} | {cells} |", flush=True)


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    data, work, part, *rest = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        {"throughput": throughput, "scale": scale}[part](Path(data), Path(work), Path(folder), *rest)
