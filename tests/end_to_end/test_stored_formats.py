"""What a release wrote must open whole in every later one. The files in `tests/stored/` are never rewritten."""

import json
import shutil
import time
from pathlib import Path

import pytest

from edgesift import Audio, Cascade, Filter
from edgesift_cloud import Server
from edgesift_tools.monitor import monitor
from edgesift_tools.provenance import Seen
from fleets import drive, serving
from made_up import picture, sound

STORED = Path(__file__).parents[1] / "stored" / "format-1"
RELEASE_2 = STORED.with_name("release-0.2")
SAMPLES = {
    "audio": Audio(sound("rise"), 16_000),
    "image": picture("ant"),
    "text": "please transfer my 银行 balance",
    "table": {"Heat": 90, "flow": 1000.0, "machine": "pump", "noise": 0.5},
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_filter_gives_the_score_that_it_gave(kind):
    gate, recorded = Filter(STORED / kind), json.loads((STORED / "scores.json").read_text())[kind]
    assert round(abs(gate.score(SAMPLES[kind]) - recorded) / gate.manifest.score_step) <= 2
    assert recorded >= gate.threshold


@pytest.mark.parametrize("release", [STORED, RELEASE_2])
def test_a_cloud_model_answers_what_waits_in_an_outbox(release, tmp_path):
    outbox = shutil.copytree(release / "outbox", tmp_path / "outbox")
    with (
        Server(STORED / "table", port=0) as server,
        Cascade(STORED / "table", server.address, outbox=outbox) as cascade,
    ):
        assert cascade.flush()
        assert [(each.key, each.label) for each in cascade.collect()] == [("answered", "fault"), ("waiting", "fault")]
    assert len(Seen.load(STORED / "table").certifying) > 59


def test_a_registry_is_served_and_an_event_store_goes_on(tmp_path):
    manifest, store = Filter(STORED / "table").manifest, shutil.copy(RELEASE_2 / "events.db", tmp_path)
    shutil.copytree(STORED / "table", tmp_path / "registry" / manifest.name / manifest.id)
    shutil.copy(RELEASE_2 / "release.json", tmp_path / "registry" / manifest.name)
    with serving(registry=tmp_path / "registry", store=store) as server:
        drive(STORED / "table", server.address, tmp_path, "pump-2", [])
    (state,) = monitor(store, last=time.time()).filters
    assert (state.devices, state.events, state.audits, state.decisions) == (2, 4, 2, 4)
    assert dict(next(each.top for each in state.columns if each.name == "machine")).keys() == {"pump", "fan"}
