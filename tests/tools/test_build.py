import json
import shutil

import numpy as np
import pytest
from PIL import Image

from edgesift import EdgesiftError, Filter
from edgesift_proto.bundle import file_digests
from edgesift_proto.errors import DataError
from edgesift_tools.build import build
from edgesift_tools.certify import certify
from edgesift_tools.evaluate import evaluate
from edgesift_tools.inspection import inspect
from edgesift_tools.student import training
from made_up import SHAPES, picture, write_pictures


def test_the_same_seed_gives_the_same_bundle_even_when_interrupted(
    pictures, picture_options, picture_bundle, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("EDGESIFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    save = training._save

    def save_until_interrupted(path, state):
        save(path, state)
        if state["done"] == 33:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "_save", save_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        build(pictures, tmp_path / "bars", **picture_options)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]

    build(pictures, tmp_path / "bars", **picture_options)
    assert "from the checkpoint at step 33" in capsys.readouterr().err
    for half in ("device", "cloud"):
        assert file_digests(tmp_path / "bars" / half) == file_digests(picture_bundle / half)
    assert inspect(tmp_path / "bars") == inspect(picture_bundle)


def test_other_settings_reuse_the_teacher_and_a_changed_file_does_not(
    pictures, picture_options, picture_bundle, tmp_path, capsys
):
    changes = {"targets": ["10", "2"], "recall": 0.9, "max_size": "12KB", "seed": 1, "steps": 10}
    build(pictures, tmp_path / "first", **picture_options | changes)
    build(pictures, tmp_path / "second", **picture_options | changes | {"targets": ["10", "2", "ant"], "recall": 0.5})
    capsys.readouterr()
    report = build(pictures, tmp_path / "third", **picture_options | changes | {"max_size": "14KB"})
    progress = capsys.readouterr().err
    assert "Running the" not in progress
    assert "Exporting" not in progress
    assert 10 * 1024 < max(each.file_bytes for each in report.runtimes) <= 14 * 1024

    changed = shutil.copytree(pictures, tmp_path / "data")
    for index in range(20):
        picture("ant", 7000 + index).save(changed / "ant" / f"{index}.png")
    build(changed, tmp_path / "fourth", **picture_options | changes)
    assert "Running the encoder" in capsys.readouterr().err
    assert inspect(tmp_path / "fourth")["cloud_fingerprint"] != inspect(tmp_path / "third")["cloud_fingerprint"]


def test_too_few_targets_stop_the_build_before_training(tmp_path, picture_options, cli, capsys):
    few = write_pictures(tmp_path / "few", each=20)
    with pytest.raises(DataError, match=r"needs 59 target samples in val, and there are \d+, which can certify \d"):
        build(few, tmp_path / "out", **picture_options | {"encoder": "never loaded"})

    report = build(few, tmp_path / "out", uncertified=True, **picture_options)
    assert not report.certified
    assert not Filter(tmp_path / "out").certificate.certified
    assert "UNCERTIFIED" in (tmp_path / "out" / "report.html").read_text()
    for command in (["inspect"], ["eval", few], ["run", few / "ant" / "0.png"]):
        assert "UNCERTIFIED" in "".join(cli(command[0], tmp_path / "out", *command[1:])[1:])


def test_a_filter_that_forwards_everything_says_so(tmp_path, picture_options):
    random = np.random.default_rng(0)
    for name in ("zebra", "ant", "2"):
        (tmp_path / "data" / name).mkdir(parents=True)
        for index in range(100):
            Image.fromarray(random.integers(0, 256, (16, 24, 3), np.uint8)).save(
                tmp_path / "data" / name / f"{index}.png"
            )
    assert "saves nothing" in build(tmp_path / "data", tmp_path / "out", **picture_options | {"steps": 20}).verdict


def test_one_class_or_an_impossible_size_is_refused(pictures, picture_options, tmp_path):
    with pytest.raises(DataError, match="needs both targets and background"):
        build(pictures, tmp_path / "out", targets=SHAPES)
    with pytest.raises(EdgesiftError, match=r"--max-size must be \d+KB at least"):
        build(pictures, tmp_path / "out", **picture_options | {"max_size": "1KB"})


def test_negatives_teach_what_else_to_reject(pictures, picture_options, picture_bundle, tmp_path):
    def lookalike(seed):  # a target's colour, in another shape
        return picture("ant", seed).transpose(Image.Transpose.ROTATE_90)

    (tmp_path / "negatives").mkdir()
    for seed in range(60):
        lookalike(seed).save(tmp_path / "negatives" / f"{seed}.png")
    build(pictures, tmp_path / "out", negatives=tmp_path / "negatives", **picture_options)
    before, after = (
        np.mean([Filter(each).score(lookalike(seed)) for seed in range(100, 110)])
        for each in (picture_bundle, tmp_path / "out")
    )
    assert after < min(before - 1, 0)


def test_tuning_tries_recipes_within_the_size(pictures, picture_options, tmp_path, capsys):
    report = build(pictures, tmp_path / "out", tune_minutes=0.08, **picture_options)
    assert "Trial 2, " in capsys.readouterr().err
    assert max(each.file_bytes for each in report.runtimes) <= 16 * 1024
    assert report.leak < 0.05


def test_eval_uses_only_rows_that_the_bundle_has_not_seen(pictures, picture_bundle):
    built, report = json.loads((picture_bundle / "report.json").read_text()), evaluate(picture_bundle, pictures)
    for figure in ("target_rows", "background_rows", "recall", "false_forward_rate", "leak"):
        assert getattr(report, figure) == built[figure]
    assert report.target_rows + report.background_rows < 100


def test_certify_sets_a_threshold_on_field_data_and_trains_nothing(pictures, picture_bundle, tmp_path):
    field = write_pictures(tmp_path / "field", each=160, first_seed=50_000)
    for path in (pictures / "ant").iterdir():
        shutil.copy(path, field / "ant" / f"old {path.name}")
    certify(picture_bundle, field, tmp_path / "new", recall=0.99, event_rate=0.2)
    old, new = Filter(picture_bundle), Filter(tmp_path / "new")
    assert (new.manifest.name, new.manifest.files) == ("bars", old.manifest.files)
    assert new.manifest.id != old.manifest.id
    assert (new.certificate.certified, new.certificate.recall) == (True, 0.99)
    assert 320 < new.certificate.targets < 440
    assert new.threshold <= min(map(new.score, (field / "zebra").iterdir()))
    assert new.probability(0) > old.probability(0)
    mobile = json.loads((tmp_path / "new" / "mobile" / "manifest.json").read_text())
    assert (mobile["id"], mobile["threshold"], mobile["covered"]) == (new.manifest.id, new.threshold, True)
    with pytest.raises(DataError, match="needs 299"):
        certify(picture_bundle, pictures, tmp_path / "newer", recall=0.99)


def test_labels_and_file_names_stay_text_in_the_report(picture_options, tmp_path):
    data = write_pictures(tmp_path / "data", each=40)
    hostile = "<img src=x onerror=alert(1)>"
    (data / "ant").rename(data / hostile)
    for seed in range(40):  # targets among the background, so that some are shown as false forwards
        picture("ant", 9000 + seed).save(data / "2" / f'"><script>{seed}.png')
    build(data, tmp_path / "out", uncertified=True, **picture_options | {"targets": [hostile], "steps": 20})
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;img src=x" in page
    assert "&lt;script&gt;" in page
    assert (hostile in page, page.count("<script>"), "http" in page.replace("http-equiv", "")) == (False, 1, False)


def test_with_no_target_in_val_an_uncertified_build_goes_by_the_training_targets(pictures, picture_options, tmp_path):
    lines = [f"{path},{path.parent.name},train" for path in sorted(pictures.glob("*/?.png"))]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,split", *lines, f"{pictures}/2/99.png,2,val"]))
    report = build(tmp_path / "list.csv", tmp_path / "out", uncertified=True, **picture_options)
    assert (report.certified, report.certificate.targets) == (False, 0)
    assert -15 < report.threshold < Filter(tmp_path / "out").score(pictures / "ant" / "0.png") + 3
