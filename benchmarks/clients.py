"""The exports and the clients on a task's test rows: sizes, agreement with Python, and the time of a decision.

make build-clients && pip install '.[mcu]'
python benchmarks/clients.py DATA_FOLDER BUNDLE agreement|times    # the keyword or the photo bundle
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "clients"))

import numpy as np
import pandas as pd
from driving import ARM, CASCADES, FILTERS, Driver, pcm, serving
from firmware import Firmware, compile_objects
from PIL import Image, ImageOps

from edgesift import Audio, Filter, Pixels
from edgesift_tools.export import export
from edgesift_tools.export.runtimes import stored_runtimes

ROUNDS = 15
EMULATED_PHOTOS = 50
CAMERA_SIZES = [(640, 480), (1920, 1080)]


def held_out(data, gate, count):
    """Each as 16-bit PCM, or as RGB."""
    is_audio = gate.manifest.input.kind == "audio"
    folder = Path(data, "speech_commands" if is_audio else "imagenette")
    rows = pd.read_csv(folder / "manifest.csv")
    paths = [folder / path for path in rows.path[rows.split == "test"]][:count]
    if is_audio:
        return [pcm(gate.manifest.input.decode(path)) for path in paths]
    return [np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for path in paths]


def as_sample(values):
    return Audio(values, 16_000) if values.ndim == 1 else Pixels(values)


def loaded(client, site):
    (folder := site.root / client).mkdir(exist_ok=True)
    driver = Driver(client, site, folder)
    driver.ask("load", site.root / "mobile")
    return driver


def compare(gate, name, decisions, expected):
    scores, forwards = np.array(decisions).T
    steps = np.rint(np.abs(scores - expected) / gate.manifest.score_step)
    same = (forwards == (np.array(expected) >= gate.threshold)).sum()
    print(f"| {name} | {same} of {len(steps)} | {(steps == 0).mean():.1%} | {steps.max():.0f} |", flush=True)


def agreement(gate, bundle, samples, site):
    expected, is_audio = [gate.score(as_sample(values)) for values in samples], samples[0].ndim == 1
    print("| client | same decision | same score | largest gap in steps |")
    for client in FILTERS:
        every = 1 if is_audio or client not in ARM else len(samples) // EMULATED_PHOTOS
        with loaded(client, site) as driver:
            decisions = [driver.decide(driver.sample(values)) for values in samples[::every]]
        compare(gate, client, decisions, expected[::every])
    spec = gate.manifest.input
    in_litert = stored_runtimes(site.root / "mobile", spec, gate.manifest.features)["mobile-litert"]
    scores = [in_litert(spec.decode(as_sample(values))) for values in samples]
    compare(gate, "filter.tflite", [(score, score >= gate.threshold) for score in scores], expected)
    if is_audio:
        on_microcontrollers(gate, export(bundle, site.root / "mcu", platform="mcu"), samples, expected)
    else:
        on_camera_frames(gate, samples, site)


def on_microcontrollers(gate, mcu, samples, expected):
    work = mcu.folder.parent
    for target in ("gcc", "cortex-m4"):
        firmware = Firmware(mcu.folder, target, work, samples)
        compare(gate, f"{target}, tflite-micro", firmware.decisions(), expected)
        errors = firmware.feature_errors(gate.manifest)
        print(f"{(errors > 0.5).sum()} of {errors.size} features round otherwise; worst {errors.max():.4f} levels")
    print(mcu.summary(), flush=True)
    (mcu.folder / "edgesift_state.c").write_text('#include "edgesift_audio.h"\nedgesift_audio state;\n')
    subprocess.run(["arm-none-eabi-size", *compile_objects(mcu.folder, "cortex-m4", work)], check=True)


def on_camera_frames(gate, samples, site):
    """The test photos have the filter's own size, so only enlarged ones show how the graph resizes."""
    with loaded("c", site) as driver:
        for size in CAMERA_SIZES:
            decisions, expected = [], []
            for values in samples:
                frame = np.asarray(Image.fromarray(values).resize(size))
                decisions.append(driver.decide(written := driver.sample(frame)))
                Path(written[0]).unlink()
                expected.append(gate.score(Pixels(frame)))
            compare(gate, f"c, {size[0]}x{size[1]}", decisions, expected)
            gaps = (np.array(decisions)[:, 0] - expected) / gate.manifest.score_step
            print(f"steps above Python: mean {gaps.mean():.2f}, standard deviation {gaps.std():.1f}")


def times(bundle, samples, site):
    """The clients take turns, and each round's figure is the mean of many decisions on one sample."""
    values, repeats = (samples[0], 500) if samples[0].ndim == 1 else (np.resize(samples[0], (480, 640, 3)), 20)
    gates = {f"python, {runtime}": Filter(bundle, runtime=runtime) for runtime in ("litert", "onnx")}
    seconds = {name: [] for name in (*gates, *CASCADES)}
    with ExitStack() as running:
        drivers = [running.enter_context(loaded(client, site)) for client in CASCADES]
        for _ in range(ROUNDS):
            for name, gate in gates.items():
                start = time.perf_counter()
                for _ in range(repeats):
                    gate.score(as_sample(values))
                seconds[name].append((time.perf_counter() - start) / repeats)
            for driver in drivers:
                seconds[driver.client].append(float(driver.ask("decide", repeats, *driver.sample(values))[2]))
    print(f"median milliseconds for a sample of shape {values.shape}")
    for name, each in seconds.items():
        print(f"| {name} | {1000 * statistics.median(each):.3g} |")


def main(data, bundle, what):
    gate = Filter(bundle)
    samples = held_out(data, gate, 1 if what == "times" else None)
    with tempfile.TemporaryDirectory() as work, serving(Path(work)) as site:
        print(export(bundle, site.root / "mobile", platform="mobile").summary())
        if what == "times":
            times(bundle, samples, site)
        else:
            agreement(gate, bundle, samples, site)


if __name__ == "__main__":
    main(*sys.argv[1:])
