"""On a real Spark cluster of two executor processes, on loopback."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from edgesift import EdgesiftError
from edgesift_tools.batch import batch, sift
from edgesift_tools.build import build
from edgesift_tools.cluster import connected
from edgesift_tools.opened import OpenedBundle
from edgesift_tools.shelf import Shelf
from made_up import picture, readings
from stalling import command_line, descendants, stalled, until, write_listing
from tiny_clouds import EDGESIFT

TABLE = Path(__file__).parents[1] / "stored" / "format-1" / "table"

pytestmark = pytest.mark.field


@pytest.fixture(scope="module")
def spark():
    with connected("local-cluster[2,1,1024]") as session:
        yield session


def jobs_run(spark):
    return len(spark.sparkContext.statusTracker().getJobIdsForGroup())


def executors():
    return [pid for pid in descendants(os.getpid()) if "CoarseGrainedExecutorBackend" in command_line(pid)]


def has_open(pid, path):
    return any(link.readlink() == path for each in descendants(pid) for link in Path(f"/proc/{each}/fd").iterdir())


def test_an_executor_killed_in_mid_job_changes_no_result(spark, picture_bundle, pictures, tmp_path):
    data, pipe, stand_in = write_listing(tmp_path, pictures, 6000, stalls_at=2700)
    until(lambda: len(executors()) == 2)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(batch, picture_bundle, data, tmp_path / "spark.parquet", spark=spark)
        with stalled(pipe, stand_in):
            (reader,) = until(lambda: [pid for pid in executors() if has_open(pid, pipe.with_suffix(".pipe"))])
            os.kill(reader, signal.SIGKILL)
            until(lambda: not command_line(reader))
        assert (job.result(600).rows, job.result().failed) == (6000, 0)
    batch(picture_bundle, data, tmp_path / "local.parquet", workers=1)
    assert pq.read_table(tmp_path / "spark.parquet") == pq.read_table(tmp_path / "local.parquet")


def test_a_dataframe_gets_the_local_results(spark, tmp_path):
    rows = pa.Table.from_pandas(readings(500, seed=1).assign(**{"id.x": range(500)}), preserve_index=False)
    pq.write_table(rows, tmp_path / "rows.parquet")
    batch(TABLE, tmp_path / "rows.parquet", tmp_path / "local.parquet")
    local = pq.read_table(tmp_path / "local.parquet").drop_columns("key")
    results = sift(TABLE, spark.createDataFrame(rows)).toArrow().sort_by("id.x")
    assert results.to_pylist() == local.to_pylist()
    assert set(results["status"].to_pylist()) == {"answered", "filtered"}
    with pytest.raises(EdgesiftError, match="the DataFrame has no column 'flow'"):
        sift(TABLE, spark.createDataFrame(rows.drop_columns("flow")))


def test_the_example(spark, example, picture_bundle, pictures, tmp_path):
    _, *local = example("batch.py", picture_bundle, pictures, tmp_path / "results.parquet")
    assert example("batch_dataframe.py", picture_bundle, pictures) == local


def test_the_command_starts_and_stops_a_session_of_its_own(tmp_path):
    readings(50).to_csv(tmp_path / "rows.csv", index=False)
    words = [EDGESIFT, "batch", TABLE, tmp_path / "rows.csv", "--out", tmp_path / "out.csv", "--json", "--spark"]
    refused = subprocess.run([*words, "nonsense"], capture_output=True, text=True)
    assert (refused.returncode, "cannot start on 'nonsense'" in refused.stderr.splitlines()[-1]) == (1, True)
    assert json.loads(subprocess.run([*words, "local[1]"], stdout=subprocess.PIPE, check=True).stdout)["rows"] == 50


def test_a_build_spreads_the_teachers_pass(spark, pictures, picture_options, picture_bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGESIFT_CACHE", str(tmp_path / "cache"))
    before = jobs_run(spark)
    report = build(pictures, tmp_path / "bars", spark=spark, **picture_options)
    assert report.certified
    assert jobs_run(spark) >= before + 2  # the encoder in torch, and the exported model
    here, there = (OpenedBundle.at(each).teacher for each in (picture_bundle, tmp_path / "bars"))
    windows = Shelf(here.spec.input.windows(picture(name, 7))[0] for name in here.spec.labels)
    np.testing.assert_allclose(there.logits(windows), here.logits(windows), atol=0.3)
