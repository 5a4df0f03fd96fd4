import json
import shutil
from pathlib import Path

import pytest

from edgesift import BundleError, Client, Filter
from edgesift_cloud import Server
from made_up import picture


def test_each_half_works_alone(picture_bundle, tmp_path):
    device = shutil.copytree(picture_bundle / "device", tmp_path / "d")
    cloud = shutil.copytree(picture_bundle / "cloud", tmp_path / "c")
    assert Filter(device).score(picture("ant")) == Filter(picture_bundle).score(picture("ant"))
    with Server(cloud, port=0) as server, Client(server.address) as client:
        assert client.classify(picture("ant")).label == "ant"
    with pytest.raises(BundleError, match="device/ is needed"):
        Filter(cloud)


@pytest.mark.parametrize("name", ["filter.tflite", "filter.onnx", "manifest.json"])
@pytest.mark.parametrize("damage", ["flip", "truncate", "remove"])
def test_any_damage_is_noticed(bundle_copy, name, damage):
    path = bundle_copy / "device" / name
    content = bytearray(path.read_bytes())
    content[content.find(b"bars") if name == "manifest.json" else len(content) // 2] ^= 1
    path.write_bytes(content[:100] if damage == "truncate" else content)
    if damage == "remove":
        path.unlink()
    with pytest.raises(BundleError, match="damaged"):
        Filter(bundle_copy)


def test_a_newer_format_asks_for_an_upgrade(bundle_copy):
    path = bundle_copy / "device" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(BundleError, match="upgrade"):
        Filter(bundle_copy)


def test_a_bundle_holds_no_local_path(sound_bundle, tmp_path_factory):
    for path in filter(Path.is_file, sound_bundle.rglob("*")):
        for place in (tmp_path_factory.getbasetemp(), Path(__file__).parents[2], "site-packages"):
            assert str(place).encode() not in path.read_bytes(), path
