import os
import runpy
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import made_up
from edgesift import Filter
from edgesift_cloud import Server
from edgesift_tools.build import build
from edgesift_tools.cli import main

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    os.environ["EDGESIFT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def sounds(tmp_path_factory):
    return made_up.write_sounds(tmp_path_factory.mktemp("sounds"))


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return made_up.write_pictures(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session")
def whisper(tmp_path_factory):
    return made_up.write_whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    return made_up.write_resnet(tmp_path_factory.mktemp("resnet"))


@pytest.fixture(scope="session")
def sound_bundle(tmp_path_factory, sounds, whisper):
    out = tmp_path_factory.mktemp("bundles") / "glides"
    build(sounds, out, targets=["rise", "fall"], encoder=whisper, max_size="20KB", steps=200)
    return out


@pytest.fixture(scope="session")
def picture_options(resnet):
    return {"targets": ["zebra", "ant"], "encoder": resnet, "max_size": "16KB", "steps": 80}


@pytest.fixture(scope="session")
def picture_bundle(tmp_path_factory, pictures, picture_options):
    out = tmp_path_factory.mktemp("bundles") / "bars"
    build(pictures, out, **picture_options)
    return out


@pytest.fixture(scope="session")
def table_data(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "readings.csv"
    made_up.readings().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def table_bundle(table_data):
    build(table_data, table_data.with_name("faults"), targets=["fault"], max_size="8KB", steps=300)
    return table_data.with_name("faults")


@pytest.fixture(scope="session")
def sound_server(sound_bundle):
    with Server(sound_bundle, port=0) as server:
        yield server.address


@pytest.fixture(scope="session")
def picture_server(picture_bundle):
    with Server(picture_bundle, port=0) as server:
        yield server.address


@pytest.fixture(scope="session")
def candidates(picture_bundle):
    """Twenty pictures that the filter forwards, the highest score first."""
    gate = Filter(picture_bundle)
    return sorted((made_up.picture("ant", seed) for seed in range(30)), key=gate.score, reverse=True)[:20]


@pytest.fixture
def target(candidates):
    return candidates[0]


@pytest.fixture
def bundle_copy(picture_bundle, tmp_path):
    return shutil.copytree(picture_bundle, tmp_path / "copy")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its exit status, standard output and standard error."""

    def run(*words):
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def example(capsys, monkeypatch):
    """Runs a file of `examples/`, and gives the lines that it printed."""

    def run(name, *words):
        monkeypatch.setattr("sys.argv", [name, *map(str, words)])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))
        return capsys.readouterr().out.splitlines()

    return run
