"""What a filter has to beat to be worth having: a linear model on plain features."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from edgesift_proto.arrays import Array
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds import KINDS

_TRAINING_ROWS = 5000


def heuristic_scores(train: Dataset, rows: Dataset, spec: Any) -> pd.Series | None:
    kind = KINDS[train.kind]
    train = train.where(train.rows.label != "").at_most(_TRAINING_ROWS)
    if not rows or train.rows.target.nunique() < 2:
        return None

    def features(data: Dataset) -> Array:
        each = [kind.plain_features(spec, window) for window in kind.first_windows(spec, data)]
        return np.nan_to_num(np.array(each, np.float32))

    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    return pd.Series(model.fit(features(train), train.rows.target).decision_function(features(rows)), rows.rows.index)
