"""The product as users get it, outside the checkout. `make test-installs` runs these."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from edgesift import Filter

pytestmark = pytest.mark.installs
ROOT = Path(__file__).parents[2]


def call(*words, cwd):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_base_install_runs_the_cascade_and_the_extras_build(
    source, wheel, sound_bundle, sound_server, sounds, tmp_path
):
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, edgesift = tmp_path / "env/bin/pip", tmp_path / "env/bin/edgesift"
    call(
        pip,
        "install",
        "-c",
        ROOT / "requirements/pinned.txt",
        wheel if source == "wheel" else f"git+file://{ROOT}",
        cwd=tmp_path,
    )
    assert not {"torch", "pandas", "transformers", "onnxruntime"} & {
        line.split("==")[0] for line in call(pip, "freeze", cwd=tmp_path).split()
    }

    lines = call(edgesift, "run", sound_bundle, sounds / "rise", "--server", sound_server, "--json", cwd=tmp_path)
    assert [json.loads(line)["label"] for line in lines.splitlines()].count("rise") >= 110
    for words, extra in ((["demo"], "tools"), (["serve", sound_bundle], "cloud")):
        assert f"edgesift[{extra}]" in subprocess.run([edgesift, *words], capture_output=True, text=True).stderr

    # The extras' gigabyte is borrowed from this environment. edgesift itself stays the copy just installed.
    (next(tmp_path.glob("env/lib/*/site-packages")) / "extras.pth").write_text(sysconfig.get_path("purelib"))
    assert str(tmp_path) in call(
        tmp_path / "env/bin/python", "-c", "import edgesift_tools as t; print(t)", cwd=tmp_path
    )
    assert "through gRPC" in call(edgesift, "demo", cwd=tmp_path)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="tflite-runtime has no build for this Python")
def test_tflite_runtime_and_the_oldest_dependencies(
    wheel, sound_bundle, sound_server, sounds, picture_bundle, picture_server, pictures, tmp_path
):
    python = ROOT / ".venv-oldest/bin/python"
    call(python, "-m", "pip", "install", "--no-deps", "--target", tmp_path, wheel, cwd=tmp_path)
    script = "import sys; from edgesift_tools.cli import main; sys.exit(main())"
    for bundle, server, data in ((sound_bundle, sound_server, sounds), (picture_bundle, picture_server, pictures)):
        lines = call(
            python,
            "-c",
            script,
            "run",
            bundle,
            data,
            "--server",
            server,
            "--runtime",
            "tflite-runtime",
            "--json",
            cwd=tmp_path,
        )
        gate = Filter(bundle)
        for result in map(json.loads, lines.splitlines()):
            assert round(abs(result["score"] - gate.score(result["key"])) / gate.manifest.score_step) <= 2
            assert result["status"] in ("answered", "filtered")
