"""`edgesift demo`: the whole system on scikit-learn's handwritten digits, from random weights, with no download."""

import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional

from edgesift import Cascade, Status
from edgesift_cloud import Server
from edgesift_proto.arrays import Array
from edgesift_proto.bundle import PathLike
from edgesift_tools import hardware
from edgesift_tools.build import build
from edgesift_tools.options import TeacherOptions
from edgesift_tools.progress import track
from edgesift_tools.report.summary import aligned_lines, summary
from edgesift_tools.staging import staged
from edgesift_tools.student.training import Trainer, usual_optimizer

TARGETS = ("2", "5", "7")
_PARTS = ("train", "val", "train", "test", "train")
_CLOUD_STEPS = 400


def demo(out: PathLike | None = None) -> str:
    """Returns what to tell the user. With `out`, the pictures and the bundle are kept there."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = stack.enter_context(staged(Path(out))) if out else scratch
        digits = load_digits()
        pictures = np.rint(digits.images * 255 / 16).astype(np.uint8)
        parts = np.resize(_PARTS, len(pictures))
        for number, (picture, label, part) in enumerate(zip(pictures, digits.target, parts, strict=True)):
            (folder / "digits" / part / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / "digits" / part / str(label) / f"{number}.png")

        report = build(
            folder / "digits",
            folder / "bundle",
            targets=TARGETS,
            teacher=_cloud_model(pictures[parts == "train"], digits.target[parts == "train"]),
            teacher_options=TeacherOptions(
                labels=list("0123456789"), size=(8, 8), mean=[0], std=[1], channel_order="gray"
            ),
            max_size="20KB",
            steps=600,
        )

        server = stack.enter_context(Server(folder / "bundle", port=0))
        cascade = stack.enter_context(Cascade(folder / "bundle", server.address, outbox=scratch / "outbox"))
        tally: Counter[str] = Counter()
        for path in track(sorted(folder.glob("digits/test/*/*.png")), "Running the cascade"):
            result = cascade.classify(path)
            tally.update(all=1, sent=result.status is not Status.FILTERED)
            if path.parent.name in TARGETS:
                tally.update(targets=1, right=result.label == path.parent.name)

    sent = tally["sent"] / tally["all"]
    lines = {
        "sent to the cloud": f"{tally['sent']} of {tally['all']} digits",
        "cloud calls saved": f"{1 - sent:.1%}, with {tally['targets'] / tally['all']:.0%} of the digits targets",
        "targets recognised": f"{tally['right']} of {tally['targets']}",
    } | ({"report": str(Path(out, "bundle", "report.html"))} if out else {})
    heading = f"The cascade for the digits {', '.join(TARGETS)}, through gRPC on {server.address}:"
    return "\n".join([summary(report), "", heading, *aligned_lines(lines)])


def _cloud_model(pictures: Array, labels: Array) -> nn.Module:
    inputs, truth = torch.tensor(pictures[:, None] / 255, dtype=torch.float32), torch.tensor(labels)
    with hardware.seeded(0):
        model = nn.Sequential(
            *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 64, 3, 2, padding=1), nn.ReLU()),
            *(nn.Flatten(), nn.Dropout(0.3), nn.Linear(1024, 128), nn.ReLU(), nn.Linear(128, 10)),
        )

        def loss() -> Tensor:
            rows = torch.randint(len(inputs), (64,))
            return functional.cross_entropy(model(inputs[rows] + 0.1 * torch.randn(64, 1, 8, 8)), truth[rows])

        Trainer(seed=0).run("Training the cloud model", model, usual_optimizer(model, 3e-3, 0.1), _CLOUD_STEPS, loss)
    return model
