"""Times every SDK call and every command, for every kind, on small and large inputs.

python benchmarks/speed.py DATA_FOLDER WORK_FOLDER sdk|commands|many|bundles [TASK ...]
python benchmarks/speed.py DATA_FOLDER WORK_FOLDER builds [sms_spam esc10]

The work folder is the one that quality.py wrote. Server and client share the machine.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from PIL import Image

from batch import EDGESIFT, archive, processor_clock
from edgesift import Audio, Cascade, Client, Filter, Pixels, SampleError
from edgesift_cloud import Server
from edgesift_tools.data.sources import read_data
from quality import TASKS

MANY = 100_000
BUILDS = {"sms_spam": ("sms_spam/sms.csv", "spam"), "esc10": ("esc10/manifest.csv", "baby_cry,dog_bark,person_sneeze")}


def clips(spec, path, folder):
    second = spec.decode(path)
    at_48_khz = np.repeat(second, 3)
    # A word every minute, over faint noise.
    hour = np.random.default_rng(0).standard_normal((60, 60 * 16_000), np.float32) / 1000
    hour[:, : len(second)] += second
    soundfile.write(folder / "hour.flac", hour.ravel(), 16_000)
    soundfile.write(folder / "short.wav", second[6400:9600], 16_000)
    return {
        "0.2 s WAV": folder / "short.wav",
        "1 s": Audio(second, 16_000),
        "60 s at 48 kHz": Audio(np.tile(at_48_khz, 60), 48_000),
        "1 hour FLAC": folder / "hour.flac",
    }


def photos(spec, path, folder):
    photo = Image.open(path).convert("RGB")
    photo.resize((64, 48)).save(folder / "small.jpg")
    grain = np.random.default_rng(0).integers(-4, 5, (4000, 6000, 1), np.int16)
    large = Image.fromarray((np.asarray(photo.resize((6000, 4000))) + grain).clip(0, 255).astype(np.uint8))
    large.save(folder / "large.jpg", quality=90)
    return {
        "64x48 JPEG": folder / "small.jpg",
        "224x224": Pixels(np.asarray(photo)),
        "1920x1080": Pixels(np.asarray(photo.resize((1920, 1080)))),
        "24-megapixel JPEG": folder / "large.jpg",
    }


# For each task: samples of several sizes, all made from one target.
SAMPLES = {
    "keywords": clips,
    "photos": photos,
    "intents": lambda spec, text, _: {"one request": text, "100,000 characters": (f"{text} " * MANY)[:MANY]},
    "thyroid": lambda spec, row, _: {"one row": row},
    "tensors": lambda spec, tensor, _: {"256 values": tensor},
}


def prepared(data, work, name):
    """A task's bundle and DATA. The tensors' are made up: the teacher picks the largest of their first ten values."""
    if name != "tensors":
        return work / f"{name}-0", data / TASKS[name].data
    bundle, source = work / "tensors-0", work / "tensors.npz"
    if not bundle.exists():
        import torch

        from edgesift_tools.build import build
        from edgesift_tools.options import TeacherOptions

        values = np.random.default_rng(0).standard_normal((5000, 256), np.float32)
        np.savez(source, x=values, y=values[:, :10].argmax(1), split=["train"] * 4000 + ["test"] * 1000)
        teacher = torch.nn.Linear(256, 10, bias=False)
        teacher.weight.data = 5 * torch.eye(10, 256)
        build(source, bundle, targets=["0"], teacher=teacher, teacher_options=TeacherOptions(labels=list("0123456789")))
    return bundle, source


def served(data, work, names):
    """For each task: its name, its bundle, its samples, a server's address and a scratch folder."""
    for name in names or SAMPLES:
        bundle, source = prepared(data, work, name)
        gate, rows = Filter(bundle), read_data(source).part("test")
        target = max(list(rows.where(rows.rows.label.isin(gate.manifest.targets)))[:20], key=gate.score)
        with Server(bundle, port=0) as server, tempfile.TemporaryDirectory() as folder:
            yield name, bundle, SAMPLES[name](gate.manifest.input, target, Path(folder)), server.address, Path(folder)


def median(call, *arguments, unit=1000, after=lambda: None):
    """In milliseconds, of the calls that fit in 0.3 seconds, or of three."""
    times, refused, end = [], " (refused)", time.perf_counter() + 0.3
    while not times or time.perf_counter() < end or (len(times) < 3 and sum(times) < 3):
        start = time.perf_counter()
        with suppress(SampleError):
            refused = " (refused)" * (getattr(call(*arguments), "status", None) == "failed")
        times.append(time.perf_counter() - start)
        after()
    return f"{float(f'{unit * statistics.median(times):.3g}'):,g}{refused}"


def command(*words):
    subprocess.run([EDGESIFT, *map(str, words)], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def once(*words):
    start = processor_clock()
    command(*words)
    return f"{processor_clock() - start:.1f}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def sdk(data, work, *names):
    """Milliseconds for one call."""
    calls = ("Filter.score", "in ONNX Runtime", "submit", "classify", "awaited", "Client.classify", "awaited")
    heading("task", "sample", *calls)
    others = []
    for name, bundle, samples, address, folder in served(data, work, names):
        others.append(opening_and_streams(name, bundle, samples, address, folder))
        with ExitStack() as stack:
            cascade = stack.enter_context(Cascade(bundle, address, outbox=folder, on_result=id))
            client, loop = stack.enter_context(Client(address)), stack.enter_context(asyncio.Runner())
            calls = [cascade.filter.score, Filter(bundle, "onnx").score, cascade.submit]
            for each in (cascade, client):
                calls += [each.classify, lambda sample, each=each, loop=loop: loop.run(each.classify_async(sample))]
            for size, sample in samples.items():
                row(name, size, *(median(call, sample, after=cascade.flush) for call in calls))
    print()
    heading("task", "Filter()", "Cascade()", "Client() and describe", "flush, collect and stats", "stream.feed")
    for cells in others:
        row(*cells)


def opening_and_streams(name, bundle, samples, address, folder):
    def describe():
        with Client(address) as client:
            client.describe()

    opening = median(Filter, bundle), median(lambda: Cascade(bundle, address, outbox=folder).close()), median(describe)
    with Cascade(bundle, address, outbox=folder) as cascade:
        idle, fed = median(lambda: (cascade.flush(), cascade.collect(), cascade.stats())), ""
        if name == "keywords":
            fed = median(cascade.stream(sample_rate=16_000).feed, np.zeros(1600, np.int16)) + " for 0.1 s"
        if name == "photos":
            fed = median(cascade.stream().feed, samples["1920x1080"]) + " for an unchanged 1080p frame"
    return name, *opening, idle, fed


def commands(data, work, *names):
    """Seconds for one sample, start-up included."""
    print(f"`edgesift --help`: {median(command, '--help', unit=1)} s\n")
    heading("task", "sample", "run", "run --server", "batch")
    for name, bundle, samples, address, folder in served(data, work, names):
        for size, sample in samples.items():
            if isinstance(sample, Audio | Pixels):
                continue
            word = listing = sample
            if isinstance(sample, np.ndarray):
                np.save(word := (listing := folder / "one.npy"), sample[None])
            elif not isinstance(sample, Path):
                word, cells = (sample, {"text": sample}) if isinstance(sample, str) else (json.dumps(sample), sample)
                pd.DataFrame([cells]).to_parquet(listing := folder / "one.parquet")
            runs = (("run", bundle, word), ("run", bundle, word, "--server", address))
            runs += (("batch", bundle, listing, "--out", out := folder / "results.parquet"),)
            row(name, size, *(median(command, *each, unit=1, after=lambda out=out: out.unlink(True)) for each in runs))


def many(data, work, *names):
    """The command's processor seconds for many samples, 1% of them targets. Clips and photos are a tenth as many."""
    heading("task", "samples", "run", "run --server", "batch")
    for name, bundle, _, address, folder in served(data, work, names):
        count = MANY // 10 if name in ("keywords", "photos") else MANY
        if name == "tensors":
            np.save(source := folder / "many.npy", np.random.default_rng(1).standard_normal((count, 256), np.float32))
        else:
            source = archive(data, name, count, folder)
        if count < MANY:
            paths, source = pd.read_csv(source).path, folder / "files"
            source.mkdir()
            for number, path in enumerate(map(Path, paths)):
                (source / f"{number}{path.suffix}").symlink_to(path)
        times = once("run", bundle, source), once("run", bundle, source, "--server", address)
        row(name, f"{count:,}", *times, once("batch", bundle, source, "--out", folder / "results.parquet"))


def bundles(data, work, *names):
    """Processor seconds for the commands that take a bundle, on the task's whole DATA, with the build's cache."""
    heading("task", "inspect", "serve, start and stop", "eval", "certify", "export for mobile")
    for name in names or SAMPLES:
        bundle, source = prepared(data, work, name)
        start = processor_clock()
        with subprocess.Popen([EDGESIFT, "serve", bundle, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
            next(line for line in server.stderr if line.startswith("Serving"))
            server.terminate()
        ready = f"{processor_clock() - start:.1f}"
        with tempfile.TemporaryDirectory() as folder:
            times = once("eval", bundle, source), once("certify", bundle, source, "--out", Path(folder, "new"))
            exported = once("export", bundle, "--for", "mobile", "--out", Path(folder, "mobile"))
            row(name, once("inspect", bundle), ready, *times, exported)


def builds(data, work, *names):
    """One build of each data set that no setting was tuned to, with an empty cache."""
    heading("task", "processor seconds", "certified", "leak", "recall", "false forwards", "cloud accuracy")
    for name in names or BUILDS:
        (source, targets), bundle = BUILDS[name], work / f"{name}-0"
        with tempfile.TemporaryDirectory() as os.environ["EDGESIFT_CACHE"]:
            words, before = ["build", data / source, "--targets", targets, "--uncertified", "--out", bundle], os.times()
            subprocess.run([EDGESIFT, *words], check=True, stdout=sys.stderr)
        _, _, user, system, _ = np.subtract(os.times(), before)
        report = json.loads((bundle / "report.json").read_text())
        shares = (report["leak"], report["recall"], report["false_forward_rate"], report["cloud"]["accuracy"])
        row(name, f"{user + system:.0f}", str(report["certified"]), *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    data, work, part, *names = sys.argv[1:]
    {each.__name__: each for each in (sdk, commands, many, bundles, builds)}[part](Path(data), Path(work), *names)
