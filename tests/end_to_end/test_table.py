import json

import numpy as np
import pandas as pd
import pytest

from edgesift import Cascade, Client, Filter, SampleError
from edgesift_cloud import Server
from edgesift_proto.errors import DataError
from edgesift_tools.build import build
from edgesift_tools.data.sources import read_data
from edgesift_tools.options import Columns
from made_up import readings

HOT_PUMP = {"Heat": 90, "flow": 1000.0, "machine": "pump", "noise": 0.5}


@pytest.fixture
def data(table_data):
    return table_data


@pytest.fixture
def bundle(table_bundle):
    return table_bundle


def test_crosses_and_empty_cells_are_learned(bundle):
    rows = [HOT_PUMP, HOT_PUMP | {"machine": "fan"}, HOT_PUMP | {"Heat": 20}, HOT_PUMP | {"Heat": 20, "flow": None}]
    with Server(bundle, port=0) as server, Cascade(bundle, server.address) as cascade, Client(server.address) as client:
        assert [client.classify(row).label for row in rows] == ["fault", "fine", "fine", "fault"]
        assert [cascade.classify(row).label for row in rows] == ["fault", None, None, "fault"]
        assert client.classify(HOT_PUMP | {"machine": "never seen", "Heat": 20}).label == "fine"


def test_rows_are_matched_by_name(bundle):
    gate = Filter(bundle)
    loose = {"extra": [], "NOISE": "0.5", " Machine": " Pump ", "flow": np.float32(1000), "heat": "90"}
    assert gate.score(loose) == gate.score(HOT_PUMP) == Filter(bundle, "onnx").score(HOT_PUMP)
    assert len({gate.score(HOT_PUMP | {"flow": empty}) for empty in (None, "", "N/A", np.nan, pd.NA)}) == 1
    for row, cause in (
        ({"Hat": 1, "flow": 1, "machine": "", "noise": 1}, "no column 'Heat'; did you mean 'hat'"),
        (HOT_PUMP | {"flow": "1,5"}, "holds numbers"),
        (HOT_PUMP | {"flow": np.inf}, "cannot hold"),
        ([90, 1000, "pump", 0.5], "mapping"),
    ):
        with pytest.raises(SampleError, match=cause):
            gate.score(row)


def test_the_report_ranks_columns_and_the_halves_hold_no_cell(bundle):
    importance = json.loads((bundle / "report.json").read_text())["column_importance"]
    assert min(importance, key=importance.get) == "noise"
    assert not any(b"secret" in path.read_bytes() for path in bundle.glob("*/*"))


def test_the_commands_take_rows(bundle, data, cli):
    lines = cli("run", bundle, json.dumps(HOT_PUMP), data, "--json")[1].splitlines()
    assert (len(lines), json.loads(lines[0])["status"]) == (1501, "candidate")
    assert json.loads(cli("eval", bundle, data, "--json")[1])["leak"] < 0.05


def test_a_column_that_gives_the_label_away_stops_the_build(tmp_path):
    table = readings(600)
    table.assign(Ticket=np.where(table.label == "fault", np.arange(600), np.nan)).to_csv(
        tmp_path / "a.csv", index=False
    )
    options = {"targets": ["fault"], "steps": 5, "uncertified": True}
    with pytest.raises(DataError, match="'Ticket' alone gives the label away"):
        build(tmp_path / "a.csv", tmp_path / "out", **options)
    for choice, used in (("keep", True), ("drop", False)):
        report = build(tmp_path / "a.csv", tmp_path / choice, columns=Columns(**{choice: ["ticket"]}), **options)
        assert ("Ticket" in report.column_importance) == used


@pytest.mark.parametrize(
    "content",
    [
        "a;b;c\n1234,5;x;2\n-0,25;;NA\n",
        "a;b;c\n1.234,5;x;2\n-0,25;;\n",
        'a,b,c\n"1,234.5",x,2\n\N{MINUS SIGN}0.25,,?\n',
        "a\tb\tc\n1 234,5\tx\t2,0\n-2,5e-1\t\tnull\n",
    ],
)
def test_numbers_as_spreadsheets_write_them(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    assert list(read_data(tmp_path / "a.csv")) == [{"a": 1234.5, "b": "x", "c": 2}, {"a": -0.25, "b": None, "c": None}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a;b\n1,234;1\n2;2\n", "thousands or decimals"),
        ("a,b\n" + "".join(f"{n},1\n" for n in range(30)) + "<0.5,1\n", "nearly all numbers, but has '<0.5'"),
        ("file,label\na.wav,x\nb.wav,y\n", "--path-column 'file'"),
        ("message,label\nthis is a message,x\nand here is another,y\n", "--text-column 'message'"),
    ],
)
def test_unclear_cells_get_the_cause(tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(DataError, match=cause):
        read_data(tmp_path / "a.csv")
