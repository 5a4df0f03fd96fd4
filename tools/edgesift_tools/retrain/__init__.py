"""`edgesift retrain`: a challenger from the original data and a fleet's kept samples, behind a gate."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
import torch

from edgesift_edge.runtimes import Runtime
from edgesift_proto.bundle import FILTER_ONNX, FILTER_TFLITE, MANIFEST, PathLike
from edgesift_proto.errors import EdgesiftError
from edgesift_tools import hardware
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.distilling import adjusted, apart_from, check_training, in_float, lessons_of, train_filter
from edgesift_tools.finishing import finish
from edgesift_tools.kinds import KINDS
from edgesift_tools.open_filter import OpenFilter
from edgesift_tools.opened import OpenedBundle
from edgesift_tools.options import Columns, TeacherOptions, check_share, parse_duration
from edgesift_tools.report.figures import Report
from edgesift_tools.retrain.contest import Standing, standing, verdict
from edgesift_tools.retrain.mixing import Kept
from edgesift_tools.retrain.succession import LabelMap, original_task
from edgesift_tools.staging import staged
from edgesift_tools.student.lessons import Recipe
from edgesift_tools.task import Task
from edgesift_tools.threshold import check_enough


class Retrained(msgspec.Struct, frozen=True, kw_only=True):
    """`written` says whose filter the new bundle has: the champion's only where the cloud model has changed."""

    written: Literal["challenger", "champion"] | None
    reason: str
    challenger: Standing
    champion: Standing
    report: Report | None = None


class _NothingToWriteError(Exception):
    """Discards the draft folder."""


def retrain(
    bundle: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    store: PathLike | None = None,
    last: float | str | None = None,
    judge_last: float | str | None = None,
    teacher: PathLike | torch.nn.Module | None = None,
    teacher_options: TeacherOptions | None = None,
    label_map: LabelMap | None = None,
    targets: Sequence[str] = (),
    recall: float | None = None,
    negatives: PathLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    columns: Columns | None = None,
) -> Retrained:
    """Writes a bundle of the same name to `out`, or else nothing. `docs/fleet.md` explains each option."""
    judge_from = None if judge_last is None else time.time() - parse_duration(judge_last)
    newest = None if last is None else parse_duration(last)
    check_training(steps, seed)
    if store is None and teacher is None:
        raise EdgesiftError("there is nothing new to learn from; name a --store, a new --teacher, or both")
    if teacher is None and (label_map or targets or teacher_options not in (None, TeacherOptions())):
        raise EdgesiftError("--label-map, --targets and the preprocessing options go with a new --teacher; name one")
    old = OpenedBundle.at(bundle)
    recall = old.device.certificate.recall if recall is None else recall
    check_share("--recall", recall)

    try:
        with staged(Path(out)) as draft, hardware.seeded(seed):
            kept = (
                None
                if store is None
                else Kept(store, old.device, recall, newest, judge_from, must_judge=teacher is None)
            )
            task = original_task(old, old.read(data, columns), teacher, teacher_options, label_map, targets, recall)
            task = kept.added_to(task) if kept else task
            check_enough(task.data.part("val"), recall)
            background = None if negatives is None else apart_from(old.read(negatives, None), task.data)
            result = _contest(old, task, background, steps, seed, draft)
            if result.written is None:
                raise _NothingToWriteError
    except _NothingToWriteError:
        pass
    return result


def _contest(
    old: OpenedBundle, task: Task, negatives: Dataset | None, steps: int | None, seed: int, draft: Path
) -> Retrained:
    kind, spec, before = KINDS[task.data.kind], task.teacher.spec.input, old.device
    lessons = lessons_of(task, negatives)
    was_distilled = "max_size" in before.recipe
    recipe = msgspec.convert(before.recipe, Recipe) if was_distilled else kind.recipe(lessons, kind.default_max_size)
    recipe = adjusted(recipe, steps, seed)
    student = train_filter(task, lessons, recipe, draft / "device")

    challenger = standing(OpenFilter(draft / "device", spec, student.features), task)
    champion = standing(OpenFilter(old.device_folder, before.input, before.features), task)
    wins, reason = verdict(challenger, champion)
    result = Retrained(written=None, reason=reason, challenger=challenger, champion=champion)

    def written(features: Any, notes: dict[str, Any], float_filter: Runtime | None, fitted: list[int]) -> Report:
        shutil.copytree(task.teacher.folder, draft / "cloud", ignore=shutil.ignore_patterns(MANIFEST))
        return finish(
            draft,
            before.name,
            task,
            features,
            recipe=notes,
            float_filter=float_filter,
            event_rate=before.calibration.event_rate,
            also_fitted=fitted,
        )

    fitted = old.seen.fitted.tolist() if old.seen else []
    if wins:
        fitted += negatives.rows.digest.tolist() if negatives else []
        report = written(student.features, msgspec.to_builtins(recipe) | student.notes, in_float(student), fitted)
        return msgspec.structs.replace(result, written="challenger", report=report)
    still_fits = spec.without_payload() == before.input.without_payload()
    if task.teacher.fingerprint != before.cloud_fingerprint and still_fits and champion.certificate.certified:
        for name in (FILTER_ONNX, FILTER_TFLITE):
            shutil.copyfile(old.device_folder / name, draft / "device" / name)
        report = written(before.features, before.recipe, None, fitted)
        return msgspec.structs.replace(result, written="champion", report=report)
    return result
