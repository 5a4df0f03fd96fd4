"""Sifts an archive on the local cores, and counts what the cloud model found: batch.py BUNDLE DATA RESULTS.parquet"""

import sys

import pandas as pd

from edgesift_tools.batch import batch

bundle, data, out = sys.argv[1:]

print(batch(bundle, data, out))
for label, count in pd.read_parquet(out).label.value_counts().sort_index().items():
    print(label, count)
