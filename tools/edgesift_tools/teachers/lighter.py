"""Puts an INT8 cloud model in the float one's place, where that is quicker and about as right."""

import shutil
from dataclasses import replace

import numpy as np
import onnx

from edgesift_proto.bundle import MODEL_ONNX, file_digests
from edgesift_tools.cache import cache_path
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.int8.gate import Judge, milliseconds, search
from edgesift_tools.kinds import KINDS
from edgesift_tools.progress import say
from edgesift_tools.staging import staged
from edgesift_tools.teachers.teacher import Teacher

CALIBRATION_ROWS = 128
MAX_DROP = 0.5
# With fewer rows than this, half a point is less than one row.
LEAST_ROWS = 200
MOST_ROWS = 1000
_LEAST_SPEEDUP = 1.2


def judge_on(teacher: Teacher, data: Dataset, *, by_labels: bool) -> Judge:
    places = {label: place for place, label in enumerate(teacher.spec.labels)}
    truth = np.array([places.get(label, -1) for label in data.rows.label]) if by_labels else None
    return Judge(teacher, KINDS[data.kind].first_windows(teacher.spec.input, data), truth)


def lighter(teacher: Teacher, fitting: Dataset, held_out: Dataset, *, by_labels: bool) -> Teacher:
    """The choice is cached, as a folder with the INT8 model or an empty one."""
    held_out, calibration = held_out.sample(MOST_ROWS), fitting.at_most(CALIBRATION_ROWS)
    if len(held_out) < LEAST_ROWS:
        say(f"The cloud model stays in float: INT8 is judged on {LEAST_ROWS} held-out rows, not {len(held_out)}.")
        return teacher
    rows = [each.rows[["digest", "label"]].to_numpy().tolist() for each in (held_out, calibration)]
    folder = cache_path("teachers", "int8", teacher.fingerprint, rows, by_labels)
    if not folder.exists():
        windows = KINDS[fitting.kind].first_windows(teacher.spec.input, calibration)
        judge = judge_on(teacher, held_out, by_labels=by_labels)
        found = search(onnx.load(teacher.folder / MODEL_ONNX), windows, judge, MAX_DROP)
        with staged(folder, shared=True) as draft:
            if found and found.comparison.drop <= MAX_DROP:
                before, after = milliseconds(teacher, found.model, windows)
                say(f"The cloud model takes {before:.1f} ms in float and {after:.1f} ms in INT8.")
                if before >= _LEAST_SPEEDUP * after:
                    onnx.save(found.model, draft / MODEL_ONNX)
                    for name in KINDS[fitting.kind].companions:
                        shutil.copyfile(teacher.folder / name, draft / name)
    if not file_digests(folder):
        return teacher
    return replace(teacher, folder=folder, origin=f"{teacher.origin}, in INT8")
