import os
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

import made_up
from clients.driving import Driver, pcm, serving
from edgesift_cloud.credentials import make_credentials
from edgesift_proto.kinds.audio import AudioInput
from edgesift_tools.build import build
from edgesift_tools.export import export


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    with serving(tmp_path_factory.getbasetemp()) as site:
        yield site


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    make_credentials(folder)
    return folder


@pytest.fixture(scope="session")
def token(keys):
    return (keys / "devices" / "device.token").read_text()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The folder of a bundle's export, which is made once."""
    root = tmp_path_factory.mktemp("exports")

    def folder(bundle, platform="mobile"):
        out = root / f"{bundle.name}-{platform}"
        return out if out.exists() else export(bundle, out, platform=platform).folder

    return folder


@pytest.fixture
def start(site, tmp_path):
    """Starts a client's driver, which ends with the test."""
    with ExitStack() as running:
        yield lambda client, **options: running.enter_context(Driver(client, site, tmp_path, **options))


@pytest.fixture(scope="session", params=["made-up clips", "keyword test clips"])
def task(request, tmp_path_factory, whisper):
    """A bundle, and clips of 16-bit PCM that it has not seen. The keyword filter has its usual size but few steps."""
    if request.param == "made-up clips":
        clips = [made_up.sound(name, 9000 + seed) * 0.8**seed for name in made_up.SOUNDS for seed in range(15)]
        return request.getfixturevalue("sound_bundle"), [pcm(clip) for clip in clips]
    if "EDGESIFT_DATA" not in os.environ:
        pytest.skip("set EDGESIFT_DATA to the folder of the benchmark data")
    listing, out = Path(os.environ["EDGESIFT_DATA"], "speech_commands"), tmp_path_factory.mktemp("bundles") / "keywords"
    rows = pd.read_csv(listing / "manifest.csv")
    rows = rows.assign(path=[listing / path for path in rows.path])
    few = out.with_name("rows.csv")
    rows[rows.split == "train"].sample(600, random_state=0).drop(columns="split").to_csv(few, index=False)
    build(few, out, targets=["yes", "no", "stop"], encoder=whisper, steps=100, recall=0.8)
    return out, [pcm(AudioInput(16_000, 16_000).decode(path)) for path in rows.path[rows.split == "test"]]
