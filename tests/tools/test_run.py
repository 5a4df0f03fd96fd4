import json
import threading
from pathlib import Path

import pytest

from edgesift import Cascade, EdgesiftError, Filter
from edgesift.testing import FakeServer
from edgesift_proto.kinds.text import TextInput
from edgesift_tools.run import run
from edgesift_tools.run.inputs import named_samples
from made_up import readings

TABLE = Path(__file__).parents[1] / "stored" / "format-1" / "table"
HOT, COLD = ({"Heat": heat, "flow": 1000, "machine": "pump", "noise": 1} for heat in (95, 20))


def rows(*each):
    return [json.dumps(row | {"key": str(at)}) for at, row in enumerate(each)]


@pytest.fixture
def server():
    with FakeServer(TABLE, label=lambda key: f"for {key}") as fake:
        yield fake


def test_later_samples_do_not_wait_for_an_answer_and_keep_their_order(server, monkeypatch):
    last_is_in, submit = threading.Event(), Cascade.submit

    def noting(cascade, sample, key):
        if key == "29":
            last_is_in.set()
        return submit(cascade, sample, key)

    monkeypatch.setattr(Cascade, "submit", noting)
    server.label = lambda key: f"for {key}" if last_is_in.wait(20) else "held up"
    found = list(run(TABLE, rows(*[HOT, COLD, {}] * 10), server=server.address))
    assert [each["status"] for each in found] == ["answered", "filtered", "failed"] * 10
    assert [(each["key"], each["label"]) for each in found[::3]] == [(str(at), f"for {at}") for at in range(0, 30, 3)]


def test_a_line_on_standard_input_is_answered_before_the_next_is_read(server, monkeypatch):
    monkeypatch.setattr("sys.stdin", lines := iter(rows(HOT, COLD)))
    results = run(TABLE, ["-"], server=server.address)
    assert (next(results)["label"], len(list(lines)), list(results)) == ("for 0", 1, [])


def test_what_the_server_leaves_unanswered_is_queued(server, monkeypatch):
    monkeypatch.setattr("edgesift_tools.run._ANSWER_SECONDS", 0.1)
    results = run(TABLE, rows(COLD, HOT, COLD), server=server.address)
    next(results)
    server.online = False
    assert [(each["key"], each["status"]) for each in results] == [("1", "queued"), ("2", "filtered")]


def test_a_missing_file_takes_no_earlier_result_with_it(server, tmp_path):
    results = run(TABLE, [*rows(HOT), tmp_path / "gone.csv"], server=server.address)
    assert next(results)["label"] == "for 0"
    with pytest.raises(EdgesiftError, match="no file or folder"):
        next(results)


def test_a_table_is_read_for_the_models_columns_alone(tmp_path):
    table, gate = readings(40, seed=2), Filter(TABLE)
    scores = [gate.score(row) for row in table.to_dict("records")]
    table = table.assign(text=[f"a note on the row numbered {at}" for at in range(40)], time="soon", split="half")
    table.astype({"Heat": object}).assign(Heat=["warm", *table.Heat[1:]]).to_csv(tmp_path / "a.csv", index=False)
    first, *others = run(TABLE, [tmp_path / "a.csv"])
    assert (first["key"], first["error"]) == ("row 1", "the column 'Heat' holds numbers, not 'warm'")
    assert [each["score"] for each in others] == scores[1:]


def test_lines_on_standard_input_are_rows_and_never_file_names(monkeypatch):
    monkeypatch.setattr("sys.stdin", ["\N{BYTE ORDER MARK}" + rows(HOT)[0], "\r\n", "Heat,flow\n"])
    results = run(TABLE, ["-"])
    assert next(results)["status"] == "candidate"
    with pytest.raises(EdgesiftError, match="row 2 is not a JSON object"):
        next(results)


def test_the_spelling_decides_whether_a_text_names_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "my texts.csv").write_text("text\nhello\n")
    inputs = [str(path), "./my texts.csv", Path(path.name), "x" * 5000, "my texts.csv"]
    assert [text for _, text in named_samples(inputs, TextInput())] == ["hello"] * 3 + inputs[3:]
    assert capsys.readouterr().err.startswith("'my texts.csv' is scored as a text")
