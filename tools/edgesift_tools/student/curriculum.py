"""Turns training rows and a teacher into lessons."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from edgesift_proto.arrays import Array
from edgesift_proto.errors import DataError
from edgesift_proto.manifests import CloudSpec
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds.base import Kind
from edgesift_tools.progress import each_of
from edgesift_tools.shelf import Shelf
from edgesift_tools.student.lessons import Lessons, as_tensor
from edgesift_tools.teachers.teacher import Teacher

_BLANK_SHARE = 0.03
_LEAST_BLANKS = 32
# Every class costs the filter a row of weights, so the rarest of a large model's are merged.
_MOST_CLASSES_A_SIDE = 24
_UNKNOWN, _BACKGROUND, _LIKELY_BACKGROUND = -1, -2, -3
_SURE = 0.9


def lessons_for(
    kind: Kind, teacher: Teacher, train: Dataset, negatives: Dataset | None, targets: Sequence[str]
) -> Lessons:
    spec, classes = teacher.spec.input, {label: number for number, label in enumerate(teacher.spec.labels)}
    windows, truth, lengths = Shelf(), [], []
    for label, excerpts in zip(train.rows.label, _excerpts(kind, spec, train, "Reading the samples"), strict=True):
        windows.extend(excerpts)
        lengths.append(len(excerpts))
        # A stretch away from a target's loudest moment may hold anything. Background is background all through.
        rest = _UNKNOWN if label in targets or not label else _BACKGROUND
        truth += [classes.get(label, rest), *[rest] * (len(excerpts) - 1)]
    if len(set(windows.digests)) < 2:
        raise DataError("the training samples are all the same, so there is nothing to learn or to calibrate on")
    blanks = max(_LEAST_BLANKS, int(_BLANK_SHARE * len(windows)))
    _, class_of, class_sizes = np.unique(truth, return_inverse=True, return_counts=True)
    chances = class_sizes[class_of] ** -0.7  # rare classes need new samples most
    windows.extend(list(kind.inventions(windows, chances / chances.sum(), np.random.default_rng(0))))
    truth += [_UNKNOWN] * (len(windows) - len(truth))
    first_backdrop = len(windows)
    windows.extend(kind.surroundings(spec, len(windows), np.random.default_rng(0)))
    truth += [_LIKELY_BACKGROUND] * (len(windows) - len(truth))
    windows.extend(kind.blanks(spec, blanks, np.random.default_rng(0)))
    for excerpts in _excerpts(kind, spec, negatives, "Reading the negatives") if negatives else ():
        windows.extend(excerpts)
    truth += [_BACKGROUND] * (len(windows) - len(truth))

    logits, hints = teacher.teach(windows)
    is_target = torch.tensor([label in targets for label in teacher.spec.labels])
    wanted, is_target = _wanted(as_tensor(logits), torch.tensor(truth), is_target, teacher.spec)
    sides = [_merged(wanted[:, is_target]), _merged(wanted[:, ~is_target])]
    backdrops = [at for at in range(first_backdrop, len(windows)) if not sides[0][at].any()]
    weights = None
    if "weight" in train.rows:
        weights = torch.ones(len(windows), dtype=torch.float64)
        weights[: sum(lengths)] = torch.from_numpy(train.rows.weight.to_numpy(float).repeat(lengths))
    return Lessons(spec, windows, torch.cat(sides, 1), sides[0].shape[1], hints, backdrops, weights)


def _excerpts(kind: Kind, spec: object, data: Dataset, title: str) -> Iterator[Array]:
    return each_of(data, lambda sample: kind.excerpts(spec, sample), title)


def _wanted(logits: Tensor, truth: Tensor, is_target: Tensor, spec: CloudSpec) -> tuple[Tensor, Tensor]:
    """The teacher's distribution, overruled where it contradicts what is known, and which columns are targets."""
    if spec.multilabel:
        # Given no target, the background classes share what is left with one more class: nothing at all.
        log_none = torch.nn.functional.logsigmoid(-logits[:, is_target]).sum(1, keepdim=True).clamp_max(-1e-7)
        logits, is_target = (
            torch.cat([logits, torch.zeros_like(log_none)], 1),
            torch.cat([is_target, torch.tensor([False])]),
        )
        logits[:, is_target] = logits[:, is_target].log_softmax(1) + (-log_none.expm1()).log()
        logits[:, ~is_target] = logits[:, ~is_target].log_softmax(1) + log_none
    doubted = (truth == _LIKELY_BACKGROUND) & (logits.softmax(1)[:, is_target].sum(1) < _SURE)
    logits[((truth == _BACKGROUND) | doubted)[:, None] & is_target] = -torch.inf
    wanted = logits.softmax(1)
    wrong = (truth >= 0) & (wanted.argmax(1) != truth)
    wanted[wrong] = wanted[wrong].lerp(torch.eye(len(is_target))[truth[wrong]], 0.7)
    return wanted, is_target


def _merged(columns: Tensor) -> Tensor:
    if columns.shape[1] <= _MOST_CLASSES_A_SIDE:
        return columns
    by_mass = columns[:, columns.sum(0).argsort(descending=True, stable=True)]
    kept = _MOST_CLASSES_A_SIDE - 1
    return torch.cat([by_mass[:, :kept], by_mass[:, kept:].sum(1, keepdim=True)], 1)
