import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

import made_up
from edgesift import Cascade, Filter
from edgesift_proto.bundle import read_manifest, write_manifests
from edgesift_proto.errors import DataError
from edgesift_proto.kinds.base import Payload
from edgesift_proto.kinds.image import ImageInput
from edgesift_proto.manifests import CloudManifest
from edgesift_tools.build import build
from edgesift_tools.monitor import monitor
from edgesift_tools.retrain import retrain
from edgesift_tools.retrain.kept import choose, thinned
from edgesift_tools.student.lessons import Sampler
from fleets import FAULT, FINE, drive, rows, serving

DAY = 86_400


def biased_events(days=10, count=400_000):
    """What a filter with 70% recall leaves in a store, at a 5% event rate and three audit rates."""
    random = np.random.default_rng(0)
    target, rate = random.random(count) < 0.05, random.choice([0, 1e-4, 0.1, 0.3], count)
    audit = random.random(count) > np.where(target, 0.7, 0.01)
    events = pd.DataFrame({"target": target, "audit": audit, "audit_rate": rate, "luck": random.random(count)})
    events = events.assign(received=random.uniform(0, days * DAY, count))[~audit | (random.random(count) < rate)]
    return events.assign(weight=1 / events.audit_rate.where(events.audit, 1))


def test_thinning_undoes_the_bias_towards_what_was_forwarded():
    events = biased_events()
    even = thinned(events)
    assert events.target.mean() > 0.25 and events[events.target].audit.mean() < 0.1
    assert even.target.mean() == pytest.approx(0.05, abs=0.005)
    assert even[even.target].audit.mean() == pytest.approx(0.3, abs=0.04)


def test_older_days_train_with_their_weights_and_the_newest_judge():
    events = biased_events().query("audit_rate >= 0.1")
    choice = choose(events, 0.95, None, most_training=4000)
    assert choice.training.received.max() < choice.judging.received.min() > 7 * DAY
    assert len(choice.training) == 4000 and choice.judging.target.sum() >= 59
    older = events[events.received < choice.judging.received.min()]
    assert choice.training.weight.sum() == pytest.approx(older.weight.sum(), rel=0.05)

    torch.manual_seed(0)
    drawn = Sampler(torch.zeros(2, dtype=torch.long), weights=torch.tensor([1.0, 9.0]))(5000)
    assert drawn.float().mean() == pytest.approx(0.9, abs=0.02)


def test_a_kept_picture_is_not_cropped_twice():
    spec = ImageInput(28, 14, crop=0.875, payload=Payload("webp"))
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 255, (90, 120, 3), np.uint8))
    again = spec.windows(spec.decode(spec.as_given(spec.pack(picture))))
    assert np.array_equal(again, spec.windows(picture))


@pytest.fixture(scope="module")
def weak(table_data, tmp_path_factory):
    """A champion that has hardly been trained, and a store of its fleet's samples."""
    folder = tmp_path_factory.mktemp("weak")
    build(table_data, folder / "faults", targets=["fault"], max_size="8KB", steps=1)
    with serving(folder / "faults", store=folder / "events.db", keep_samples=True) as server:
        drive(folder / "faults", server.address, folder, "a", rows(4000, seed=5), audit_rate=0.5)
    return folder / "faults", folder / "events.db"


def test_a_better_challenger_is_written_under_the_same_name(weak, table_data, tmp_path, cli):
    champion, store = weak
    words = ("retrain", champion, "--data", table_data, "--store", store, "--out", tmp_path / "new")
    status, out, _ = cli(*words, "--steps", 300, "--json")
    result, before, after = json.loads(out), Filter(champion).manifest, Filter(tmp_path / "new").manifest
    assert (status, result["written"]) == (0, "challenger")
    assert result["challenger"]["false_forward_rate"] < result["champion"]["false_forward_rate"]
    assert (after.name, after.cloud_fingerprint) == (before.name, before.cloud_fingerprint)
    assert after.certificate.certified and after.certificate.against == "teacher"
    assert after.certificate.targets == result["challenger"]["certificate"]["targets"]
    assert cli("inspect", tmp_path / "new")[0] == 0


def test_a_worse_challenger_changes_nothing_and_says_why(weak, table_bundle, table_data, tmp_path, cli):
    words = ("retrain", table_bundle, "--data", table_data, "--store", weak[1], "--out", tmp_path / "new")
    status, out, _ = cli(*words, "--steps", 1)
    assert status == 3 and "Nothing is written" in out and "the champion would forward" in out
    assert "Wait for more" in cli(*words, "--recall", 0.9999)[2]
    assert "audit_rate" in cli(*words, "--judge-last", "0.001s")[2]
    assert not list(tmp_path.iterdir())


def test_a_changed_cloud_model_makes_the_filter_stale_and_retraining_mends_it(table_bundle, table_data, tmp_path):
    table = made_up.readings()
    table["label"] = np.select(
        [table.flow.isna(), table.label == "fault", table.Heat < 15], ["dry", "hot", "cold"], "ok"
    )
    table.to_csv(tmp_path / "finer.csv", index=False)
    successor = tmp_path / "next/faults"
    build(tmp_path / "finer.csv", successor, targets=["hot"], max_size="8KB", steps=1, uncertified=True)
    store, cold = tmp_path / "events.db", FINE | {"Heat": 0}
    with serving(successor, store=store) as server:
        drive(table_bundle, server.address, tmp_path, "a", [FAULT])
        assert monitor(store).devices[0].stale == ["a"]

        with pytest.raises(DataError, match="no class for the targets 'fault'"):
            retrain(table_bundle, table_data, tmp_path / "new", teacher=successor)
        (tmp_path / "map.json").write_text(json.dumps({"Fault": ["hot", "dry"], "fine": "ok"}), "utf-8-sig")
        options = {"store": store, "teacher": successor, "label_map": tmp_path / "map.json"}
        assert retrain(table_bundle, table_data, tmp_path / "new", steps=1, **options).written is None
        mended = retrain(table_bundle, table_data, tmp_path / "new", targets=["hot", "dry", "cold"], **options)
        assert mended.written == "challenger"

        with Cascade(tmp_path / "new", server.address, outbox=tmp_path / "a", device="a") as cascade:
            assert [cascade.classify(each, timeout=60).label for each in (FAULT, cold, FINE)] == ["hot", "cold", None]
    assert monitor(store).devices[0].stale == []


def test_a_champion_that_still_wins_is_certified_anew_for_a_changed_cloud_model(table_bundle, table_data, tmp_path):
    renamed, old = shutil.copytree(table_bundle, tmp_path / "renamed"), Filter(table_bundle).manifest
    cloud = read_manifest(renamed, CloudManifest)[1]
    write_manifests(renamed, old, replace(cloud, model=replace(cloud.model, labels=("broken", "fine"))))
    result = retrain(
        table_bundle, table_data, tmp_path / "new", teacher=renamed, label_map={"fault": "broken"}, steps=1
    )
    new = Filter(tmp_path / "new").manifest
    assert (result.written, new.targets, new.files) == ("champion", ("broken",), old.files)
    assert new.certificate.certified and new.cloud_fingerprint != old.cloud_fingerprint
