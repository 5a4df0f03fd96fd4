import csv
import datetime
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import torch

from edgesift import Client, EdgesiftError, Filter
from edgesift_cloud import Server
from edgesift_tools.batch import batch
from edgesift_tools.build import build
from edgesift_tools.data.tables import read_table, table_pieces
from edgesift_tools.options import Columns, TeacherOptions
from made_up import TOPICS, message, picture, readings, recording, write_bert, write_messages
from stalling import command_line, descendants, stalled, until, write_listing
from tiny_clouds import EDGESIFT

TABLE = Path(__file__).parents[1] / "stored" / "format-1" / "table"


@pytest.fixture
def run(tmp_path):
    """Gives the results as a list of rows."""

    def rows(bundle, data, **options):
        out = tmp_path / f"results-{len(list(tmp_path.iterdir()))}.parquet"
        batch(bundle, data, out, **{"workers": 1} | options)
        return pq.read_table(out).to_pylist()

    return rows


@pytest.fixture(scope="module")
def text_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    data, encoder = write_messages(folder / "messages.csv"), write_bert(folder / "bert")
    build(data, folder / "bank", targets=["bank"], encoder=encoder, max_size="24KB", steps=100)
    return folder / "bank"


def check_against_the_sdk(bundle, samples, rows):
    gate = Filter(bundle)
    assert [row["score"] for row in rows] == [gate.score(sample) for sample in samples]
    assert {row["status"] for row in rows} == {"answered", "filtered"}
    with Server(bundle, port=0) as server, Client(server.address) as client:
        for sample, row in zip(samples, rows, strict=True):
            assert row["forward"] == (row["score"] >= gate.threshold) == (row["status"] == "answered")
            assert row["label"] == (client.classify(sample).label if row["forward"] else None)


def test_photos_in_a_folder_on_two_workers(run, picture_bundle, pictures):
    rows = run(picture_bundle, pictures, workers=2)
    assert [row["key"] for row in rows] == sorted(str(path.relative_to(pictures)) for path in pictures.glob("*/*"))
    assert rows == run(picture_bundle, pictures)
    check_against_the_sdk(picture_bundle, [pictures / row["key"] for row in rows[::9]], rows[::9])


def test_clips(run, sound_bundle, sounds):
    rows = run(sound_bundle, sounds)[::20]
    check_against_the_sdk(sound_bundle, [sounds / row["key"] for row in rows], rows)


def test_texts_keep_their_keys_and_typed_columns(run, text_bundle, tmp_path):
    texts = [message(topic, seed) for seed in range(5000, 5010) for topic in TOPICS]
    given = pa.table(
        {
            "key": [2**60 + at // 2 for at in range(32)],
            "text": [*texts, None, "x" * 100_001],
            "Label": pa.array(["mine"] * 32).dictionary_encode(),
            "input_label": [[1.5, None]] * 32,
            "sent": [datetime.datetime(2031, 1, 2, tzinfo=datetime.UTC)] * 32,
        }
    )
    pq.write_table(given, tmp_path / "day.parquet")
    rows = run(text_bundle, tmp_path / "day.parquet")
    check_against_the_sdk(text_bundle, texts, rows[:30])
    assert [(row["status"], row["error"][:16]) for row in rows[30:]] == [
        ("failed", "the row has no s"),
        ("failed", "the text has 100"),
    ]
    for name, original in zip(("key", "text", "input_input_Label", "input_label", "sent"), given.columns, strict=True):
        assert [row[name] for row in rows] == original.to_pylist()


def test_table_rows_in_any_file(run, tmp_path):
    table = readings(60, seed=3).assign(site="007")
    table.to_parquet(tmp_path / "a.parquet")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table.rename(columns=str.upper).to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    typed, *others = (run(TABLE, tmp_path / name) for name in ("a.parquet", "a.jsonl", "a.csv"))
    check_against_the_sdk(TABLE, table.to_dict("records"), typed)
    for rows in others:
        assert [(row["key"], row["score"], row["label"]) for row in rows] == [
            (f"row {at}", row["score"], row["label"]) for at, row in enumerate(typed, 1)
        ]
    assert (others[1][0]["SITE"], others[1][0]["input_LABEL"]) == ("007", table.label[0])


def test_a_late_cell_decides_how_early_numbers_are_read(run, tmp_path):
    head = "Heat;flow;machine;noise\n" + "70,000;1000;pump;1\n" + "20;1000;fan;1\n" * 9000
    hot, cold = (Filter(TABLE).score({"Heat": heat, "flow": 1000, "machine": "pump", "noise": 1}) for heat in (70, 20))
    (tmp_path / "a.csv").write_text(head.replace("70,", "20,") + "20,5;1000;fan;1\nwarm;1000;fan;1\n")
    first, *_, last = run(TABLE, tmp_path / "a.csv")
    assert first["score"] == cold != hot
    assert last["error"] == "the column 'Heat' holds numbers, not 'warm'"
    (tmp_path / "a.csv").write_text(head)
    with pytest.raises(EdgesiftError, match="thousands or decimals"):
        run(TABLE, tmp_path / "a.csv")


def test_tensors(run, tmp_path):
    tensors = np.random.default_rng(0).normal(size=(600, 2, 3)).astype("f4")
    np.save(tmp_path / "a.npy", tensors)
    teacher = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(6, 2))
    torch.nn.init.eye_(teacher[1].weight), torch.nn.init.zeros_(teacher[1].bias)
    options = {"teacher": teacher, "teacher_options": TeacherOptions(labels=["a", "b"]), "targets": ["a"], "steps": 100}
    build(tmp_path / "a.npy", tmp_path / "bundle", **options)
    tensors[20, 0, 0] = np.nan
    np.savez(tmp_path / "b.npz", x=tensors[:21], y=np.arange(21))
    *rows, last = run(tmp_path / "bundle", tmp_path / "b.npz")
    check_against_the_sdk(tmp_path / "bundle", tensors[:20], rows)
    assert (last["key"], last["input_label"], "NaN" in last["error"]) == ("b.npz[20]", 20, True)
    pq.write_table(pa.table({"tensor": tensors[:20].reshape(20, 6).tolist()}), tmp_path / "c.parquet")
    assert [row["score"] for row in run(tmp_path / "bundle", tmp_path / "c.parquet")] == [row["score"] for row in rows]
    uneven = [tensors[0].ravel().tolist(), None, [1.0], [], [None] * 6]
    pq.write_table(pa.table({"tensor": uneven}), tmp_path / "d.parquet")
    found = run(tmp_path / "bundle", tmp_path / "d.parquet")
    assert [row["score"] for row in found] == [rows[0]["score"], None, None, None, None]


def test_a_recording_has_a_row_for_each_event_and_never_none(run, sound_bundle, tmp_path):
    (folder := tmp_path / "year").mkdir()
    soundfile.write(folder / "a.flac", recording([(1, "rise"), (3, "low"), (7, "fall")], 9), 16_000)
    soundfile.write(folder / "b.flac", recording([], 9), 16_000)
    rise, fall, nothing = run(sound_bundle, folder)
    assert [(row["key"], row["label"]) for row in (rise, fall)] == [("a.flac", "rise"), ("a.flac", "fall")]
    assert fall["start"] < 7.25 < fall["end"]
    assert (nothing["key"], nothing["status"]) == ("b.flac", "filtered")
    assert [row["start"] for row in run(sound_bundle, folder, events=False)] == [None, None]


def test_a_video_has_a_row_for_each_appearance(run, picture_bundle, tmp_path):
    with av.open(tmp_path / "yard.mp4", "w") as video:
        track = video.add_stream("mpeg4", rate=10, width=96, height=64, bit_rate=10**6)
        for name in np.repeat(["10", "ant", "10", "zebra"], 10):
            video.mux(track.encode(av.VideoFrame.from_image(picture(name, size=(96, 64)))))
        video.mux(track.encode())
    rows = run(picture_bundle, tmp_path / "yard.mp4")
    assert [(row["key"], row["label"], row["start"]) for row in rows] == [
        ("yard.mp4", "ant", 1),
        ("yard.mp4", "zebra", 3),
    ]


def test_bad_samples_are_error_rows(cli, picture_bundle, target, tmp_path):
    target.save(tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:500])
    (tmp_path / "junk.mp4").write_bytes(b"junk")
    (tmp_path / "a.csv").write_text("file,id,secret\ncut.png,1,x\ngone.png,2,x\n,3,x\njunk.mp4,4,x\ngood.png,5,x\n")
    flags = ["--path-column", "file", "--key-column", "id", "--drop-column", "secret", "--json"]
    status, output, _ = cli("batch", picture_bundle, tmp_path / "a.csv", "--out", tmp_path / "a.parquet", *flags)
    summary, results = json.loads(output), pd.read_parquet(tmp_path / "a.parquet")
    assert (status, summary["failed"], summary["answered"], "cut.png" in summary["first_error"]) == (0, 4, 1, True)
    assert (results.key.tolist(), results.error.notna().tolist()) == (list("12345"), [True] * 4 + [False])
    assert list(results.columns[-3:]) == ["error", "file", "id"]
    assert cli("batch", picture_bundle, tmp_path / "cut.png", "--out", tmp_path / "b.parquet")[0] == 1


def test_odd_file_names_and_bytes_in_a_column(run, picture_bundle, target, tmp_path):
    (folder := tmp_path / "odd").mkdir()
    for name in ("100%41 #1?.png", os.fsdecode(b"caf\xe9.png")):
        target.save(folder / name)
    rows = run(picture_bundle, folder)
    assert [(row["key"], row["label"]) for row in rows] == [("100%41 #1?.png", "ant"), ("caf\\udce9.png", "ant")]
    table = pa.table({"content": [(folder / rows[0]["key"]).read_bytes()], "camera": [3], "lens": [1]})
    pq.write_table(table, tmp_path / "a.parquet")
    assert run(picture_bundle, tmp_path / "a.parquet", columns=Columns(keep=["Camera"])) == [
        rows[0] | {"key": "row 1", "camera": 3}
    ]


def test_csv_output_keeps_text_as_text(text_bundle, tmp_path):
    risky = ["=1+1", "+4912345", "-2+3", "@SUM(A1)", "\t=A1", " =A1", "007", "12345678901234567890"]
    plain = ['say "hi",\nthen; go', "-1.5", "0", "0.5", "银行"]
    cells = risky + plain
    table = {"key": cells, "text": cells, "=name": [-1.5] * len(cells), "tags": [["=a"]] * len(cells)}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    batch(text_bundle, tmp_path / "a.parquet", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, fieldnames=None)) if file.read(1) == "\N{BYTE ORDER MARK}" else []
    assert [row["key"] for row in rows] == [row["text"] for row in rows] == [f"'{cell}" for cell in risky] + plain
    assert (rows[0]["'=name"], rows[0]["tags"]) == ("-1.5", '["=a"]')


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_run_resumes_with_no_row_lost_or_doubled(stop, run, picture_bundle, pictures, tmp_path):
    data, pipe, stand_in = write_listing(tmp_path, pictures, 3000, stalls_at=2700)
    out = tmp_path / "new" / "results.parquet"
    with subprocess.Popen([EDGESIFT, "batch", picture_bundle, data, "--out", out, "--workers", "2"]) as process:
        try:
            with stalled(pipe, stand_in):
                with pytest.raises(EdgesiftError, match="another run is writing"):
                    batch(picture_bundle, data, out)
                helpers = descendants(process.pid)
                process.send_signal(stop)
                process.wait(120)
                until(lambda: not any(map(command_line, helpers)))
        finally:
            process.kill()
    assert (len(helpers) >= 2, out.exists()) == (True, False)
    assert 500 < batch(picture_bundle, data, out, workers=1).resumed <= 2700
    assert pq.read_table(out).to_pylist() == run(picture_bundle, data)
    assert pd.read_parquet(out).frame.tolist() == list(map(str, range(3000)))
    assert list(out.parent.iterdir()) == [out]


def test_what_changed_between_runs_is_done_again(run, picture_bundle, pictures, target, tmp_path):
    folder = shutil.copytree(pictures, tmp_path / "frames")
    lines = ["path", *(str(path.relative_to(folder)) for path in sorted(folder.glob("*/*")))]
    (folder / "a.csv").write_text("\n".join([*lines, *lines[1:], "too,many"]))
    with pytest.raises(EdgesiftError, match="more cells"):
        batch(picture_bundle, folder / "a.csv", tmp_path / "out.parquet", workers=1)
    target.save(folder / lines[1])
    (folder / "a.csv").write_text("\n".join([*lines, *lines[1:289]]))
    assert batch(picture_bundle, folder / "a.csv", tmp_path / "out.parquet", workers=1).resumed == 256  # of 768
    rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert (rows[0]["label"], rows) == ("ant", run(picture_bundle, folder / "a.csv"))


@pytest.mark.parametrize("rows", [1, 2, 3, 100])
def test_a_file_reads_the_same_in_pieces_of_any_size(rows, tmp_path):
    (tmp_path / "a.csv").write_text('Title\na,b\n1,"x\ny"\n,\n2,z,\na,b\n3\n4,w\n')
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n\n{"a": [2, "é"]}\n{"b": true}\n')
    for path in (tmp_path / "a.csv", tmp_path / "a.jsonl"):
        pd.testing.assert_frame_equal(pd.concat(table_pieces(path, rows), ignore_index=True), read_table(path))
    assert read_table(path).a.tolist() == ["1", '[2, "é"]', ""]
    (tmp_path / "a.csv").write_text("a,b\n" + "1,2\n" * 6 + "1,2,,3\n1,2\n")
    with pytest.raises(EdgesiftError, match="cannot read"):
        list(table_pieces(tmp_path / "a.csv", rows))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("{bundle} {tmp}/nowhere --out {tmp}/out.parquet", "no file or folder at"),
        ("{bundle} {data} --out {tmp}/out.xlsx", "must end in .parquet or .csv"),
        ("{bundle} {data} --out {tmp}/a.csv", "already exists"),
        ("{bundle} {data} --out {tmp}/out.csv --workers 0", "must be positive"),
        ("{bundle}/device {data} --out {tmp}/out.csv", "cloud/ is needed"),
        ("{bundle} {tmp}/a.csv --out {tmp}/out.csv", "no column 'path'"),
        ("{table} {tmp}/a.csv --out {tmp}/out.csv", "a.csv has no column 'noise'; did you mean 'nose'"),
        ("{table} {data} --out {tmp}/out.csv", "holds no table samples"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(words, cause, cli, picture_bundle, pictures, tmp_path):
    (tmp_path / "a.csv").write_text("Heat,flow,machine,nose\n1,2,fan,3\n")
    words = words.format(tmp=tmp_path, data=pictures, bundle=picture_bundle, table=TABLE)
    status, output, errors = cli("batch", *words.split())
    (line,) = errors.splitlines()
    assert (status, output, list(tmp_path.iterdir())) == (1, "", [tmp_path / "a.csv"])
    assert cause in line


def test_the_example(example, picture_bundle, pictures, tmp_path):
    summary, *counts = example("batch.py", picture_bundle, pictures, tmp_path / "results.parquet")
    assert "480 rows" in summary
    assert int(dict(map(str.split, counts))["ant"]) >= 110
