"""Builds a filter that picks out one of scikit-learn's two kinds of tumour, and scores a row: table.py OUT"""

import sys
import tempfile
from pathlib import Path

from sklearn.datasets import load_breast_cancer

from edgesift import Filter
from edgesift_tools.build import build

source = load_breast_cancer(as_frame=True)
with tempfile.TemporaryDirectory() as folder:
    source.data.assign(label=source.target_names[source.target]).to_csv(Path(folder, "tumours.csv"), index=False)
    print(build(Path(folder, "tumours.csv"), sys.argv[1], targets=["malignant"]).verdict)

gate = Filter(sys.argv[1])
row = source.data.iloc[0].to_dict()
print("forward" if gate.score(row) >= gate.threshold else "stop")
