import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesift_proto.errors import DataError, EdgesiftError
from edgesift_tools.data.dataset import Dataset, new_rows
from edgesift_tools.data.labels import choose_targets
from edgesift_tools.data.sources import read_data
from edgesift_tools.data.splits import split
from edgesift_tools.data.tables import time_order
from edgesift_tools.options import Columns
from edgesift_tools.task import read_checked
from edgesift_tools.teachers.labels import read_labels
from made_up import picture, write_pictures

CLEAN = "path,label,group,split\na/1.wav,yes,s1,train\nb/é.wav,10,s2,val\nb/3.wav,NA,s2,test\nb/4.wav,yes,,train\n"


def read(tmp_path, content, name="data.csv", **columns):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_data(tmp_path / name, Columns(**columns))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("path,label", "Path,LABEL").replace("val", "Validation").replace("4.wav,yes", "4.wav,Yes"),
        "Recordings, spring\n\n" + CLEAN,
        "Recordings;;;\n" + CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    clean, found = read(tmp_path, CLEAN), read(tmp_path, content)
    assert clean.rows.label.tolist() == ["yes", "10", "NA", "yes"]
    pd.testing.assert_frame_equal(found.rows, clean.rows)
    assert list(found) == list(clean)


def test_json_lines_and_parquet_read_as_csv(tmp_path):
    records = [{"path": "a.png", "label": 10}, {"path": "b.png", "label": None}, {"path": "c.png", "label": 2}]
    pd.DataFrame(records).convert_dtypes().to_parquet(tmp_path / "data.parquet")
    for data in (
        read(tmp_path, "\n".join(map(json.dumps, records)), "data.jsonl"),
        read_data(tmp_path / "data.parquet"),
    ):
        assert (data.kind, data.rows.label.tolist()) == ("image", ["10", "", "2"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "line 3 .* not UTF-8"),
        (CLEAN + "b/5,6.wav,yes,s3,train\n", "more cells"),
        (CLEAN.replace("group", "Label"), "two columns named"),
        (CLEAN.replace("test", "holdout"), "'holdout'"),
        ("path,label\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_an_unclear_file_gets_the_cause(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, content)


def test_flags_name_other_columns(tmp_path):
    content = CLEAN.replace("path,label", "file,word")
    assert read(tmp_path, content, path="file", label="Word").rows.label[0] == "yes"
    with pytest.raises(DataError, match="did you mean 'word'"):
        read(tmp_path, content, path="file", label="wrd")


@pytest.mark.parametrize(
    "times",
    [
        ["9", "10", "10,5"],
        ["2031-01-02", "2031-02-01 10:00", "2031-02-01T23:00:00+01:00"],
        ["02.01.2031", "01.02.2031", "13.02.2031"],
        ["1/2/2031", "2/1/2031", "2/13/2031"],
        ["2 Jan 2031", "1 Feb 2031", "3 Feb 2031"],
    ],
)
def test_times_are_put_in_order(times):
    assert (np.diff(time_order(pd.Series(times))) > 0).all()


def test_day_and_month_are_never_guessed():
    with pytest.raises(DataError, match="day or the month"):
        time_order(pd.Series(["01/02/2031", "02/01/2031"]))


def test_clutter_is_passed_over_and_broken_files_are_named(tmp_path, capsys):
    write_pictures(tmp_path, each=2)
    for name in (".DS_Store", "ant/Thumbs.db", "ant/._0.png", "ant/notes.txt", "ant/broken.png"):
        (tmp_path / name).write_bytes(b"junk")
    (tmp_path / "ant" / "Camera 1").mkdir()
    picture("ant", 1000).save(tmp_path / "ant" / "Camera 1" / "copy.BMP")
    data = read_checked(tmp_path, None)
    assert (len(data), data.broken) == (9, ("ant/broken.png",))
    assert "1 of the 10 samples cannot be read" in capsys.readouterr().err
    rows = data.rows.set_index("key")
    assert rows.group["ant/Camera 1/copy.BMP"] == "camera 1"
    assert rows.digest["ant/Camera 1/copy.BMP"] == rows.digest["ant/0.png"]


def test_groups_are_found_in_file_names(tmp_path):
    data = read(tmp_path, "path\nx/ann_1.wav\nx/bo_2.wav\n", group_pattern="^(.*)_")
    assert data.rows.group.tolist() == ["ann", "bo"]


def rows(count, target_every=4, digest=None, **known):
    target = np.arange(count) % target_every == 0
    frame = new_rows(count, **{"label": np.where(target, "t", "b"), "key": np.arange(count).astype(str)} | known)
    return Dataset("audio", frame.assign(target=target, digest=np.arange(count) if digest is None else digest), [])


def test_the_cut_is_65_20_15_and_stays_as_data_grows():
    small, large = split(rows(5000), 0.95).rows, split(rows(6000), 0.95).rows
    assert small.split.value_counts(normalize=True).tolist() == pytest.approx([0.65, 0.2, 0.15], abs=0.02)
    assert small.split.equals(large.split[:5000])
    assert set(small.split[small.held_out]) == {"train"}


@given(st.integers(600, 900), st.integers(40, 300), st.booleans())
def test_groups_and_duplicates_stay_together(count, units, grouped):
    unit = np.random.default_rng(count).integers(units, size=count)
    parts = split(rows(count, group=unit.astype(str)) if grouped else rows(count, digest=unit), 0.5).rows.split
    assert parts.replace("leaked", "val").groupby(unit).nunique().max() == 1
    assert {"train", "val", "test"} <= set(parts)


def test_val_is_enlarged_for_the_certificate():
    for count, least in ((500, 59), (1200, 93)):
        found = split(rows(count), 0.95).rows
        assert least <= (found.target & (found.split == "val")).sum() < least + 5


def test_a_time_column_cuts_by_time():
    found = split(rows(2000, time=np.arange(2000.0)[::-1]), 0.9).rows.groupby("split").time
    assert found.max()["train"] < found.min()["val"] < found.max()["val"] < found.min()["test"]


def test_marked_parts_are_kept_and_only_missing_ones_cut():
    found = split(rows(3000, split=["test"] * 100 + ["train"] * 2900), 0.9).rows.split
    assert (found == "test").tolist() == [True] * 100 + [False] * 2900
    assert (found == "val").sum() > 500


def test_rows_that_cross_marked_splits_are_kept_out():
    marks = ["train", "train", "val", "val", "val", "val", "test", "test"]
    data = rows(8, split=marks, group=["a", "", "a", "", "", "", "", ""], digest=[0, 1, 2, 1, 4, 4, 0, 7])
    assert split(data, 0.95).rows.split.tolist()[2:] == ["leaked", "leaked", "val", "leaked", "leaked", "test"]


def test_targets_are_matched_by_case_spacing_and_synonym():
    classes = ["church, church building", "gas pump, petrol pump", "Tench", "crane", "hoist, crane", "a, x", "b, x"]
    assert choose_targets(classes, ["tench", "gas_pump", "crane"], []) == ("gas pump, petrol pump", "Tench", "crane")
    assert choose_targets(["a", "b", "c"], [], ["b"]) == ("a", "c")
    with pytest.raises(DataError, match="ambiguous"):
        choose_targets(classes, ["x"], [])


def test_accents_match_however_they_are_stored(tmp_path):
    whole, parted = "caf\N{LATIN SMALL LETTER E WITH ACUTE}", "cafe\N{COMBINING ACUTE ACCENT}"
    (tmp_path / "a.csv").write_text(f"text,label\na,{parted}\nb,{whole}\nc,{parted}\n", encoding="utf-8")
    assert set(read_data(tmp_path / "a.csv").rows.label) == {parted}
    assert choose_targets([parted, "tea"], [whole], []) == (parted,)


def test_a_column_that_mixes_numbers_and_text_is_named(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("noise,machine\n0.5,pump\n(1.25),fan\n2,fan\n")
    assert next(iter(read_data(tmp_path / "a.csv"))) == {"noise": "0.5", "machine": "pump"}
    (line,) = capsys.readouterr().err.splitlines()
    assert "'noise' has numbers and text, such as '(1.25)'" in line


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"1": "a", "2": "b"}', "class number 0"), ('["a", null]', "class number 1"), ('"ab"', "not a list")],
)
def test_a_labels_file_with_a_gap_gets_the_cause(tmp_path, content, cause):
    (tmp_path / "labels.json").write_text(content)
    with pytest.raises(EdgesiftError, match=cause):
        read_labels(str(tmp_path / "labels.json"))
