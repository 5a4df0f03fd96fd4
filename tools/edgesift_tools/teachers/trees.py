"""Makes a cloud model of boosted trees, served as ONNX."""

from collections.abc import Sequence

import numpy as np
import onnx
import skl2onnx
from sklearn.ensemble import HistGradientBoostingClassifier

from edgesift_proto.arrays import Floats
from edgesift_proto.bundle import MODEL_ONNX
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.kinds import AnyInput
from edgesift_proto.manifests import CloudSpec
from edgesift_tools.cache import cache_path
from edgesift_tools.data.checking import stable_hash
from edgesift_tools.progress import say
from edgesift_tools.staging import staged
from edgesift_tools.teachers.teacher import Teacher

_CHECKED_ROWS = 1000
_SETTINGS = {
    "learning_rate": 0.07,
    "max_iter": 100,
    "max_features": 0.8,
    "l2_regularization": 0.1,
    "min_samples_leaf": 3,
}


def boosted_trees(spec: AnyInput, windows: Floats, labels: Sequence[str]) -> Teacher:
    """`windows` is `[rows, values]`, with NaN for an empty cell."""
    classes, truth = np.unique(np.array(labels, object), return_inverse=True)
    folder = cache_path(
        "teachers", _SETTINGS, windows.shape, stable_hash(windows.tobytes()), stable_hash(truth.tobytes())
    )
    teacher = Teacher(folder, CloudSpec(input=spec, labels=tuple(classes), output="probabilities"), "boosted trees")
    if folder.exists():
        return teacher

    say("Training the cloud model")
    trees = HistGradientBoostingClassifier(**_SETTINGS, early_stopping=False, random_state=0)
    weights = np.bincount(truth)[truth] ** -0.5
    # scikit-learn cannot bin a column that is empty throughout.
    trees.fit(np.where(np.isnan(windows).all(0), 0, windows), truth, weights / weights.mean())
    model = skl2onnx.to_onnx(trees, windows[:1], name="trees", options={"zipmap": False})
    model.opset_import.sort(key=lambda each: each.domain)  # the converter's order varies from run to run
    with staged(folder, shared=True) as draft:
        onnx.save(model, draft / MODEL_ONNX)
        rows = windows[:_CHECKED_ROWS]
        gaps = np.abs(Teacher(draft, teacher.spec, "").model.raw_outputs(rows) - trees.predict_proba(rows)).max(1)
        if np.quantile(gaps, 0.99) > 1e-3:
            raise EdgesiftError(f"the ONNX export does not give the trees' answers: they differ by {gaps.max():.1%}")
    return teacher
