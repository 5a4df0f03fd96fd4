"""On a real Spark cluster of two executor processes, on loopback."""

import numpy as np
import pytest

from edgesift_tools.build import build
from edgesift_tools.cluster import connected
from edgesift_tools.opened import OpenedBundle
from edgesift_tools.shelf import Shelf
from made_up import picture

pytestmark = pytest.mark.field


@pytest.fixture(scope="module")
def spark():
    with connected("local-cluster[2,1,1024]") as session:
        yield session


def jobs_run(spark):
    return len(spark.sparkContext.statusTracker().getJobIdsForGroup())


def test_a_build_spreads_the_teachers_pass(spark, pictures, picture_options, picture_bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGESIFT_CACHE", str(tmp_path / "cache"))
    before = jobs_run(spark)
    report = build(pictures, tmp_path / "bars", spark=spark, **picture_options)
    assert report.certified
    assert jobs_run(spark) >= before + 2  # the encoder in torch, and the exported model
    here, there = (OpenedBundle.at(each).teacher for each in (picture_bundle, tmp_path / "bars"))
    windows = Shelf(here.spec.input.windows(picture(name, 7))[0] for name in here.spec.labels)
    np.testing.assert_allclose(there.logits(windows), here.logits(windows), atol=0.3)
