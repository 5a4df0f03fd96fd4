import pytest

from edgesift_cloud import Server
from edgesift_cloud.credentials import make_credentials
from tiny_clouds import Brake, connect, write_cloud


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_cloud(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def server(tiny):
    with Server(tiny, port=0) as server:
        yield server


@pytest.fixture
def stub(server):
    with connect(server.address) as stub:
        yield stub


@pytest.fixture
def brake(server, monkeypatch):
    brake = Brake(monkeypatch)
    yield brake
    brake.release()


@pytest.fixture
def keys(tmp_path):
    make_credentials(tmp_path / "keys", devices=["one", "two"])
    return tmp_path / "keys"
