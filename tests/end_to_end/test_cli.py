import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from edgesift import Filter

EDGESIFT = Path(sys.executable).with_name("edgesift")


def test_build_serve_run(pictures, resnet, tmp_path, cli):
    out = tmp_path / "bars"
    options = ["--encoder", resnet, "--max-size", "16KB", "--steps", 80]
    status, summary, _ = cli("build", pictures, "--background", "10,2", "--out", out, *options)
    assert status == 0
    for figure in (
        "cloud model accuracy",
        "certified recall",
        "measured recall",
        "false forwards",
        "filter.onnx",
        "1% event rate",
    ):
        assert figure in summary

    with subprocess.Popen([EDGESIFT, "serve", out, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
            status, lines, _ = cli(
                "run", out, pictures / "ant", pictures / "2" / "0.png", "--server", address, "--json"
            )
        finally:
            server.send_signal(signal.SIGTERM)
    assert (status, server.returncode) == (0, 0)
    *ants, other = map(json.loads, lines.splitlines())
    assert sum(each["label"] == "ant" for each in ants) >= 110
    assert (other["key"], other["status"]) == (str(pictures / "2" / "0.png"), "filtered")


def test_run_with_no_server_and_a_broken_file(picture_bundle, pictures, tmp_path, cli):
    (tmp_path / "broken.png").write_bytes(b"junk")
    best = max((pictures / "ant").iterdir(), key=Filter(picture_bundle).score)
    status, lines, _ = cli("run", picture_bundle, tmp_path / "broken.png", best)
    assert (status, [line.split()[0] for line in lines.splitlines()]) == (1, ["failed", "candidate"])


def test_json_stands_alone(picture_bundle, pictures, cli):
    assert json.loads(cli("inspect", picture_bundle, "--json")[1])["targets"] == ["ant", "zebra"]
    assert json.loads(cli("inspect", picture_bundle / "cloud", "--json")[1])["cloud"]["labels"] == [
        "10",
        "2",
        "ant",
        "zebra",
    ]
    assert json.loads(cli("eval", picture_bundle, pictures, "--json")[1])["recall"] > 0.85


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("build {tmp}/nowhere --targets ant --out {tmp}/out", "no file or folder at"),
        ("build {data} --targets zebr --out {tmp}/out", "did you mean 'zebra'?"),
        ("build {data} --targets ant --out {bundle}", "already exists"),
        ("build {data} --targets ant --out {tmp}/out --recall 95", "between 0 and 1"),
        ("build {data} --targets ant --out {tmp}/out --max-size big", "write it as 64KB"),
        ("build {data} --out {tmp}/out", "name either the targets or"),
        ("build {data}", "--out"),
        ("inspect {data}", "not a bundle"),
        ("inspect {bundle}", "damaged"),
        ("serve {bundle}", "damaged"),
        ("eval {tmp}/nowhere {data}", "no bundle folder"),
        ("run {bundle} {tmp}/nowhere.png", "no file or folder at"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(words, cause, pictures, bundle_copy, tmp_path, cli):
    (bundle_copy / "cloud" / "model.onnx").write_bytes(b"junk")
    before = sorted(tmp_path.rglob("*"))
    status, output, errors = cli(*words.format(tmp=tmp_path, data=pictures, bundle=bundle_copy).split())
    assert (status != 0, output) == (True, "")
    (line,) = errors.splitlines()
    assert cause in line
    assert sorted(tmp_path.rglob("*")) == before


def test_the_demo(tmp_path, cli):
    status, output, _ = cli("demo", "--out", tmp_path / "demo")
    report = json.loads((tmp_path / "demo" / "bundle" / "report.json").read_text())
    assert (status, report["certified"]) == (0, True)
    assert report["cloud"]["accuracy"] > 0.95
    assert report["calls_saved"] > 0.8
    assert "through gRPC on 127.0.0.1" in output


def test_measuring_loads_no_training_library(table_bundle, table_data, tmp_path):
    script = (
        "import sys; from edgesift_tools.cli import main; *words, out = sys.argv[1:];"
        "statuses = main(['eval', *words]), main(['certify', *words, '--recall', '0.9', '--out', out]);"
        "print(statuses, {'torch', 'sklearn', 'optuna', 'scipy.stats'} & set(sys.modules))"
    )
    words = [sys.executable, "-c", script, table_bundle, table_data, tmp_path / "new"]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout.endswith("(0, 0) set()\n")


def test_the_device_loads_no_heavy_library_and_turns_telemetry_off(picture_bundle, pictures):
    script = (
        "import os, sys; del os.environ['ORT_DISABLE_TELEMETRY'];"
        "from edgesift_tools.cli import main; main(sys.argv[1:]);"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], {'torch', 'pandas', 'scipy', 'onnxruntime'} & set(sys.modules))"
    )
    words = [sys.executable, "-c", script, "run", picture_bundle, pictures / "2" / "0.png"]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout.endswith("1 set()\n")
