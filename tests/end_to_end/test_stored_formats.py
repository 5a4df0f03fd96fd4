"""What a release wrote must open whole in every later one. The files in `tests/stored/` are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

from edgesift import Audio, Cascade, Filter
from edgesift_cloud import Server
from edgesift_tools.provenance import Seen
from made_up import picture, sound

STORED = Path(__file__).parents[1] / "stored" / "format-1"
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


def test_a_cloud_model_answers_what_waits_in_an_outbox(tmp_path):
    outbox = shutil.copytree(STORED / "outbox", tmp_path / "outbox")
    with (
        Server(STORED / "table", port=0) as server,
        Cascade(STORED / "table", server.address, outbox=outbox) as cascade,
    ):
        assert cascade.flush()
        assert [(each.key, each.label) for each in cascade.collect()] == [("answered", "fault"), ("waiting", "fault")]
    assert len(Seen.load(STORED / "table").certifying) > 59
