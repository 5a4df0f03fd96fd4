"""Spends the half point of accuracy that a build may lose: on a quicker cloud model, then on a smaller payload."""

from dataclasses import replace

import msgspec
import numpy as np

from edgesift_cloud.reading import Reading
from edgesift_proto.arrays import Array
from edgesift_proto.kinds.base import Payload
from edgesift_tools.cache import cache_path
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds import KINDS
from edgesift_tools.progress import each_of, say
from edgesift_tools.shelf import Shelf
from edgesift_tools.task import Task
from edgesift_tools.teachers.lighter import LEAST_ROWS, MAX_DROP, MOST_ROWS, lighter
from edgesift_tools.teachers.teacher import Teacher

_ROWS_TO_WEIGH = 16


def economised(task: Task, *, quantize: bool) -> Task:
    """With too few held-out rows to judge on, the model stays in float and the payload keeps its default."""
    served, by_labels = task.teacher, task.against == "labels"
    if quantize:
        served = lighter(served, task.fitting, task.held_out, by_labels=by_labels)
    rows = task.held_out.sample(MOST_ROWS)
    if served.spec.input.payloads() and len(rows) >= LEAST_ROWS:
        identity = rows.rows[["digest", "label"]].to_numpy().tolist()
        cached = cache_path("payloads", task.teacher.fingerprint, served.fingerprint, served.spec, identity, by_labels)
        if not cached.exists():
            cached.write_bytes(msgspec.json.encode(_smallest(task.teacher, served, rows, by_labels)))
        served = _sending(served, msgspec.json.decode(cached.read_bytes(), type=Payload))
    return replace(task, teacher=served)


def _smallest(original: Teacher, served: Teacher, rows: Dataset, by_labels: bool) -> Payload:
    """A few hundred rows resolve half a point poorly, and a payload may pass on its right answers by luck. So it
    must also keep the probability that the model gives the right answer, which varies less.
    """
    kind, spec = KINDS[rows.kind], served.spec.input
    windows = kind.first_windows(spec, rows)
    before = _probabilities(original, windows)
    truth = before >= 0.5 if served.spec.multilabel else before == before.max(1, keepdims=True)
    if by_labels and not served.spec.multilabel:
        truth = rows.rows.label.to_numpy()[:, None] == np.array(served.spec.labels)

    def size(payload: Payload) -> float:
        wire = _sending(served, payload).spec.input
        some = windows.take(range(0, len(windows), len(windows) // _ROWS_TO_WEIGH))
        return float(np.mean([wire.pack_window(window).ByteSize() for window in some]))

    def accuracies(found: Array) -> Array:
        if served.spec.multilabel:
            return np.array([((found >= 0.5) == truth).all(1).mean(), np.where(truth, found, 1 - found).prod(1).mean()])
        return np.array([truth[np.arange(len(found)), found.argmax(1)].mean(), (found * truth).sum(1).mean()])

    def points_lost(payload: Payload) -> float:
        wire = _sending(served, payload).spec.input
        received = Shelf(each_of(windows, lambda window: wire.unpack(wire.pack_window(window))[0], "Trying a payload"))
        lost = 100 * (accuracies(before) - accuracies(_probabilities(served, received)))
        say(f"Sent as {payload}, {size(payload):,.0f} bytes: {lost[0]:.2f} points lost, {lost[1]:.2f} expected")
        return float(lost.max())

    lossless, *lossy = spec.payloads()
    smaller = sorted((each for each in lossy if size(each) < size(lossless)), key=size)
    return next((each for each in smaller if points_lost(each) <= MAX_DROP + 1e-9), lossless)


def _probabilities(teacher: Teacher, windows: Shelf) -> Array:
    return Reading(teacher.spec, ()).probabilities(teacher.logits(windows))


def _sending(teacher: Teacher, payload: Payload) -> Teacher:
    wire = msgspec.structs.replace(teacher.spec.input, payload=payload)
    return replace(teacher, spec=msgspec.structs.replace(teacher.spec, input=wire))
