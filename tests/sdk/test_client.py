import numpy as np
import pytest

from edgesift import Audio, Client, CloudError, SampleError
from edgesift_cloud import Server
from made_up import SHAPES, picture, sound


def test_labels_come_back_as_they_went_in(picture_server):
    with Client(picture_server) as client:
        assert [client.classify(picture(name, size=(1920, 1080))).label for name in SHAPES] == [
            "zebra",
            "ant",
            "10",
            "2",
        ]


def test_a_target_late_in_a_long_clip_decides(sound_server):
    clip = np.concatenate([*[sound("low", seed) for seed in range(10)], sound("rise")])
    with Client(sound_server) as client:
        assert client.classify(Audio(clip, 16_000)).label == "rise"


def test_failures_are_our_errors(picture_bundle, picture_server):
    with Client(picture_server, model="other") as client, pytest.raises(CloudError, match="has the model 'bars'"):
        client.classify(picture("ant"))
    with Client(picture_server) as client, pytest.raises(SampleError):
        client.classify(b"junk")
    with pytest.raises(CloudError, match="closed"):
        client.classify(picture("ant"))
    with Server(picture_bundle, port=0) as gone:
        pass
    with Client(gone.address) as client, pytest.raises(CloudError, match="cannot reach"):
        client.classify(picture("ant"))
