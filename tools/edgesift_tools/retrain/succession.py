"""From one cloud model's classes to its successor's: renamed, merged, split or new."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch

from edgesift_proto.bundle import MANIFEST, PathLike
from edgesift_proto.errors import BundleError, DataError, listing
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.data.labels import choose_targets, matching, one_class
from edgesift_tools.economy import economised
from edgesift_tools.kinds import KINDS
from edgesift_tools.opened import OpenedBundle
from edgesift_tools.options import TeacherOptions
from edgesift_tools.task import Task, parted_task
from edgesift_tools.teachers.own import own
from edgesift_tools.teachers.teacher import Teacher

LabelMap = PathLike | Mapping[str, str | Sequence[str]]


class Succession:
    """`heirs` has the new classes of each old one. A class that the map leaves out keeps its name."""

    def __init__(self, before: Sequence[str], teacher: Teacher, label_map: LabelMap | None) -> None:
        self._teacher, now = teacher, teacher.spec.labels
        self.heirs = {old: matching(old, now)[:1] for old in before}
        for old, new in _read(label_map).items():
            named = [new] if isinstance(new, str) else new
            self.heirs[one_class(old, before, "old class")] = [one_class(each, now, "new class") for each in named]
        inherited = {new for heirs in self.heirs.values() for new in heirs}
        self.novel = [new for new in now if new not in inherited]

    def targets(self, before: Sequence[str], named: Sequence[str]) -> tuple[str, ...]:
        """Unless others are named: every class that holds a part of an old target, so that no event is lost."""
        if not named and (lost := [old for old in before if not self.heirs[old]]):
            raise DataError(
                f"the new cloud model has no class for the targets {listing(map(repr, lost))}; "
                "say what became of them in --label-map, or name the new --targets"
            )
        return choose_targets(
            self._teacher.spec.labels, named or [new for old in before for new in self.heirs[old]], ()
        )

    def relabelled(self, data: Dataset) -> Dataset:
        """The new model chooses among a label's heirs and the novel classes."""
        now, labels = np.array(self._teacher.spec.labels), data.rows.label.copy()
        for label in set(labels) - {""}:
            chosen = data.rows.label == label
            heirs = [new for old in matching(label, list(self.heirs))[:1] for new in self.heirs[old]]
            if heirs and len(allowed := np.flatnonzero(np.isin(now, heirs + self.novel))) > 1:
                windows = KINDS[data.kind].first_windows(self._teacher.spec.input, data.where(chosen))
                labels[chosen] = now[allowed[self._teacher.logits(windows)[:, allowed].argmax(1)]]
            elif heirs:
                labels[chosen] = heirs[0]
            elif matching(label, list(self.heirs)) and not matching(label, self.novel):
                labels[chosen] = ""  # what became of it is unknown, so the model's answer teaches
        return data.with_columns(label=labels)


def original_task(
    old: OpenedBundle,
    rows: Dataset,
    model: PathLike | torch.nn.Module | None,
    options: TeacherOptions | None,
    label_map: LabelMap | None,
    targets: Sequence[str],
    recall: float,
) -> Task:
    """The original data under the champion's cloud model, or under `model`."""
    if old.teacher is None:
        raise BundleError("the bundle has no cloud/ half, which retraining needs")
    if model is None:
        return parted_task(rows, old.teacher, old.device.targets, recall)
    is_bundle = not isinstance(model, torch.nn.Module) and any(
        Path(model, at, MANIFEST).exists() for at in ("cloud", "")
    )
    teacher = _from_bundle(str(model), rows.kind) if is_bundle else own(model, options or TeacherOptions(), rows)
    succession = Succession(old.teacher.spec.labels, teacher, label_map)
    chosen = succession.targets(old.device.targets, targets)
    task = parted_task(succession.relabelled(rows), teacher, chosen, recall, is_new=not is_bundle)
    return task if is_bundle else economised(task, quantize=False)


def _from_bundle(bundle: PathLike, kind: str) -> Teacher:
    teacher = Teacher.of_bundle(bundle)
    if teacher.spec.input.kind != kind:
        raise BundleError(f"{bundle} has a model for {teacher.spec.input.kind} samples, not for {kind} ones")
    return teacher


def _read(label_map: LabelMap | None) -> Mapping[str, str | Sequence[str]]:
    if label_map is None or isinstance(label_map, Mapping):
        return label_map or {}
    try:
        return msgspec.convert(json.loads(Path(label_map).read_bytes()), dict[str, str | list[str]])
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        example = '{"old": "new", "split": ["one", "other"]}'
        raise DataError(f"cannot read the label map {label_map}, which is JSON such as {example}: {error}") from error
