"""From a filter's files to a whole bundle: the threshold, the probes, the manifests, the export and the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgesift_edge.runtimes import Runtime
from edgesift_proto.bundle import write_manifests
from edgesift_proto.manifests import CloudManifest, DeviceManifest
from edgesift_tools.calibration import baseline, filter_calibration
from edgesift_tools.export.mobile import write_mobile
from edgesift_tools.open_filter import OpenFilter
from edgesift_tools.probes import choose_probes
from edgesift_tools.provenance import Seen
from edgesift_tools.report.figures import Report
from edgesift_tools.report.heuristic import heuristic_scores
from edgesift_tools.report.writing import write_report
from edgesift_tools.task import Task

_PROBE_EXAMPLES = 16
_MOST_TRAINING_TARGETS = 1000
_MOST_TEST_ROWS = 50_000


def finish(
    folder: Path,
    name: str,
    task: Task,
    features: Any,
    *,
    recipe: dict[str, Any],
    event_rate: float,
    float_filter: Runtime | None,
    also_fitted: Sequence[int] = (),
) -> Report:
    """`folder` already has the files of `device/` and `cloud/`."""
    data, teacher, spec = task.data, task.teacher, task.teacher.spec.input
    opened = OpenFilter(folder / "device", spec, features)
    point = opened.operating_point(data.part("val"), task.recall, task.against, must_certify=task.must_certify)
    threshold = point.threshold
    if not point.certificate.certified:  # so few targets may all be easy ones, so the training targets have a say too
        trained = data.where((data.rows.split == "train") & data.rows.target).sample(_MOST_TRAINING_TARGETS)
        guess = opened.operating_point(trained.with_columns(group=""), task.recall, task.against, must_certify=False)
        threshold = min(threshold, guess.threshold)

    held_out = opened.scores(task.held_out, "Calibrating the filter")
    is_target = task.held_out.rows.target.to_numpy(bool)
    examples = [next(iter(opened.compute(spec.decode(sample)))) for sample in task.fitting.at_most(_PROBE_EXAMPLES)]
    probes, tolerance = choose_probes(np.stack(examples), opened.runtimes, opened.score_step)
    device = DeviceManifest(
        name=name,
        targets=task.targets,
        input=spec,
        features=features,
        threshold=threshold,
        score_step=opened.score_step,
        certificate=point.certificate,
        calibration=filter_calibration(held_out, is_target, event_rate),
        probes=probes,
        tolerance_steps=tolerance,
        cloud_fingerprint=teacher.fingerprint,
        recipe=recipe,
        baseline=baseline(held_out, is_target),
    )
    cloud = CloudManifest(
        name=name, targets=task.targets, model=teacher.spec, fingerprint=teacher.fingerprint, origin=teacher.origin
    )
    write_mobile(folder / "mobile", folder / "device", write_manifests(folder, device, cloud), covered=True)
    fitted = data.rows.digest[data.rows.split.isin(("train", "leaked"))]
    Seen(np.array([*fitted, *also_fitted], np.int64), data.part("val").rows.digest.to_numpy()).save(folder)

    test = data.part("test").sample(_MOST_TEST_ROWS)
    heuristic = heuristic_scores(task.fitting, test, spec)
    return write_report(folder, test, data.part("val"), task.against, float_filter, heuristic)
