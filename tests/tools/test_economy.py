"""The choice of what is sent for a picture."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from edgesift_proto.kinds.base import Payload
from edgesift_tools.economy import economised
from edgesift_tools.options import TeacherOptions
from edgesift_tools.task import read_checked, task_for
from edgesift_tools.teachers.own import own

SIZE = 32
CHEQUERS = np.indices((SIZE, SIZE)).sum(0) % 2 * 2 - 1


class Redness(torch.nn.Module):
    """Is there more red than blue under the mask?"""

    def __init__(self, mask):
        super().__init__()
        self.mask = torch.tensor(mask, dtype=torch.float32)

    def forward(self, pixels):
        logit = 100 * ((pixels[:, 0] - pixels[:, 2]) * self.mask).mean((1, 2))
        return torch.stack([-logit, logit], 1)


@pytest.mark.parametrize(("mask", "is_lossless"), [(CHEQUERS**2, False), (CHEQUERS, True)])
def test_the_payload_is_the_smallest_that_keeps_what_the_cloud_model_looks_at(mask, is_lossless, tmp_path):
    """A tint survives any compression, and a tint that flips from pixel to pixel survives none."""
    random = np.random.default_rng(0)
    for label, sign in (("blue", -1), ("red", 1)):
        (tmp_path / label).mkdir()
        for number in range(200):
            pixels = random.integers(90, 160, (SIZE, SIZE, 3)) + sign * mask[..., None] * [10, 0, -10]
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / label / f"{number}.png")
    (labels := tmp_path / "labels.txt").write_text("blue\nred\n")
    rows = read_checked(tmp_path, None)
    teacher = own(Redness(mask), TeacherOptions(labels=labels, size=(SIZE, SIZE), mean=[0], std=[1]), rows)
    task = task_for(rows, teacher, ["red"], (), 0.95, True)

    assert economised(task, quantize=False).teacher.spec.input.payload == Payload("jpeg", 90)  # too few to judge on
    chosen = economised(replace(task, data=task.data.with_columns(held_out=True)), quantize=False).teacher
    assert chosen.spec.input.payload.quality == (None if is_lossless else 65)
    assert chosen.fingerprint == teacher.fingerprint
