import io

import grpc
import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from edgesift import BundleError, EdgesiftError
from edgesift_cloud import Server
from edgesift_cloud.model import CloudModel
from edgesift_proto.bundle import read_manifest
from edgesift_proto.manifests import CloudManifest
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1.inference_pb2_grpc import InferenceStub
from made_up import SOUNDS, sound


@pytest.fixture
def stub(sound_server):
    with grpc.insecure_channel(sound_server) as channel:
        yield InferenceStub(channel)


def wav(samples, **fields):
    file = io.BytesIO()
    soundfile.write(file, samples, 16_000, format="WAV")
    return pb.Sample(media=file.getvalue(), **fields)


def test_each_sample_gets_its_own_answer_and_bad_ones_fail_alone(stub):
    names = list(SOUNDS) * 8
    samples = [wav(sound(name, at), event_id=f"e{at}", key=name) for at, name in enumerate(names)]
    samples[3].media, samples[9].text = b"junk", "words"
    samples[20].ClearField("media")
    response = stub.Classify(pb.ClassifyRequest(samples=samples))
    assert response.model == "glides"
    assert response.version == stub.Describe(pb.DescribeRequest()).version != ""
    assert [answer.event_id for answer in response.answers] == [sample.event_id for sample in samples]
    assert [at for at, answer in enumerate(response.answers) if answer.error] == [3, 9, 20]
    assert all(answer.prediction.label == answer.key for answer in response.answers if not answer.error)


def test_an_answer_does_not_depend_on_its_batch(stub):
    faint, extreme = wav(sound("rise") / 300), wav(np.resize([1.0, -1.0], 8_000))
    alone = stub.Classify(pb.ClassifyRequest(samples=[faint])).answers[0].prediction
    beside = stub.Classify(pb.ClassifyRequest(samples=[extreme, faint])).answers[1].prediction
    assert (beside.label, beside.confidence) == (alone.label, pytest.approx(alone.confidence, abs=1e-5))


def test_too_many_samples_are_refused(stub):
    with pytest.raises(grpc.RpcError) as refusal:
        stub.Classify(pb.ClassifyRequest(samples=[pb.Sample()] * 1025))
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_second_server_on_the_port_is_an_error(sound_bundle, sound_server):
    assert sound_server.startswith("127.0.0.1:")
    with pytest.raises(EdgesiftError, match="another server"):
        Server(sound_bundle, port=int(sound_server.split(":")[1]))


def test_a_label_count_that_the_model_lacks_is_refused(sound_bundle):
    folder, manifest = read_manifest(sound_bundle, CloudManifest)
    with pytest.raises(BundleError, match="4 values, but has 3 labels"):
        CloudModel(folder, replace(manifest.model, labels=("a", "b", "c"))).logits(sound("rise")[None])
