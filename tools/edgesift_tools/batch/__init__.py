"""`edgesift batch`: the cascade over an archive, on the local cores or on Spark. `docs/batch.md` explains it."""

from edgesift_tools.batch.dataframe import sift
from edgesift_tools.batch.job import batch
from edgesift_tools.batch.summary import Summary

__all__ = ["Summary", "batch", "sift"]
