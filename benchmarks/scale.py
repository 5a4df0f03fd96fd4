"""The time and the peak memory of builds on made-up data, each in a process of its own with an empty cache.

python benchmarks/scale.py table 1000000
python benchmarks/scale.py photos 2000 20000

The photos' builds use a tiny teacher and a tiny filter, so that what the data costs is not hidden by the models.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from edgesift_tools.teachers.export import export_module


def table(folder, count):
    """20 columns of numbers with gaps, and 5 of categories. About 2% of the rows are faults."""
    random = np.random.default_rng(0)
    numbers = random.standard_normal((count, 20)).round(3)
    rows = pd.DataFrame(np.where(random.random(numbers.shape) < 0.02, np.nan, numbers)).add_prefix("sensor")
    for at, kinds in enumerate((2, 5, 20, 100, 1000)):
        rows[f"kind{at}"] = pd.Categorical.from_codes(
            random.integers(kinds, size=count), [f"k{n}" for n in range(kinds)]
        )
    risk = numbers[:, 0] * numbers[:, 1] + (rows.kind1 == "k0") * numbers[:, 2] + random.normal(0, 0.2, count)
    rows.assign(label=np.select([risk > 2.8, risk < -2], ["fault", "idle"], "fine")).to_csv(
        folder / "rows.csv", index=False
    )
    return [folder / "rows.csv", "--targets", "fault"]


def photos(folder, count):
    """224 by 224 JPEG files, which a teacher classes by their mean colour."""
    random = np.random.default_rng(0)
    (folder / "photos").mkdir()
    for number in range(count):
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).resize((224, 224)).save(
            folder / "photos" / f"{number}.jpg"
        )
    teacher = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    export_module(teacher, {"x": torch.rand(3, 3, 224, 224)}, folder / "colour.onnx")
    (folder / "labels.txt").write_text("red\ngreen\nblue\n")
    model = ["--teacher", folder / "colour.onnx", "--labels", folder / "labels.txt", "--mean", "0.5", "--std", "0.01"]
    return [folder / "photos", "--targets", "red", *model, "--max-size", "20KB", "--steps", "50"]


def main(kind, *counts):
    for count in map(int, counts):
        with tempfile.TemporaryDirectory() as name:
            folder, edgesift = Path(name), Path(sys.executable).with_name("edgesift")
            words = [
                edgesift,
                "build",
                *{"table": table, "photos": photos}[kind](folder, count),
                "--out",
                folder / "out",
            ]
            start = time.monotonic()
            _, status, usage = os.wait4(os.posix_spawn(edgesift, words, os.environ | {"EDGESIFT_CACHE": name}), 0)
            assert status == 0
            print(f"{kind}, {count:,} samples: {time.monotonic() - start:.0f} s, {usage.ru_maxrss / 1024**2:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
