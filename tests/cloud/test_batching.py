import json
import queue
import threading
import time
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st

from edgesift import Client, CloudError
from edgesift._transport import RefusedError
from edgesift_cloud.model import CloudModel
from edgesift_cloud.reading import Reading
from edgesift_proto.kinds.tensor import TensorInput
from edgesift_proto.manifests import CloudSpec
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1.inference_pb2_grpc import InferenceStub
from tiny_clouds import LABELS, admitted, code_of, connect, labels, metric, request, sample, until, vector


def hold(stub, brake):
    first = stub.Classify.future(request(0))
    until(lambda: brake.runs)
    return first


def test_32_connections_share_a_batch_and_the_corrupt_one_fails_alone(server, stub, brake):
    first = hold(stub, brake)
    requests = [request(place) for place in range(32)]
    requests[7].samples[0].tensor.data = b"junk"
    with ExitStack() as stack:
        calls = [stack.enter_context(connect(server.address)).Classify.future(each) for each in requests]
        until(lambda: admitted(server) == 33)
        brake.release()
        assert "".join(labels(call.result()) for call in [first, *calls]) == "a" + "abcdabc!" + "abcd" * 6
    assert brake.runs == [1, 31]


def test_samples_that_upset_the_runtime_fail_alone(server, stub):
    batch = request(*range(12))
    batch.samples[2].CopyFrom(sample([777, 0, 0, 0]))
    batch.samples[9].CopyFrom(sample([-5, 0, 0, 0]))
    response = stub.Classify(batch)
    assert labels(response) == "ab!dabcda!cd"
    assert "not finite" in response.answers[9].error
    assert metric(server, "samples_total", model="tiny", version=response.version, outcome="failed") == 2


@pytest.mark.parametrize("fault", [lambda windows: 1 / 0, lambda windows: np.full((len(windows), 4), np.nan)])
def test_a_broken_runtime_fails_no_sample_for_good(server, stub, monkeypatch, fault):
    monkeypatch.setattr("edgesift_cloud.batcher._RECHECK_SECONDS", 0.01)
    with monkeypatch.context() as broken, Client(server.address) as client:
        broken.setattr(CloudModel, "raw_outputs", lambda model, windows: fault(windows))
        with pytest.raises(CloudError, match="runtime has failed") as failure:
            client.classify(vector(1))
        assert not isinstance(failure.value, RefusedError)
        assert not server.healthy()
    until(server.healthy)
    assert labels(stub.Classify(request(1))) == "b"


def test_a_passing_fault_fails_nothing(stub, monkeypatch):
    predict, faults = CloudModel.predict, [RuntimeError()]

    def flaky(*arguments):
        if faults:
            raise faults.pop()
        predict(*arguments)

    monkeypatch.setattr(CloudModel, "predict", flaky)
    assert labels(stub.Classify(request(2))) == "c"


def test_no_work_is_spent_past_a_deadline_or_a_cancellation(server, stub, brake):
    first = hold(stub, brake)
    dropped = stub.Classify.future(request(1, 1))
    until(lambda: admitted(server) == 2)
    dropped.cancel()
    assert code_of(stub.Classify, request(1, 1, 1), timeout=0.2) in ("DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED")
    until(lambda: admitted(server) == 1)
    brake.release()
    assert labels(first.result()) + labels(stub.Classify(request(2))) == "ac"
    assert brake.runs == [1, 1]


@pytest.mark.parametrize(("limit", "value"), [("QUEUE_REQUESTS", 3), ("QUEUE_BYTES", 3 * request(0).ByteSize())])
def test_overload_is_refused_at_once_and_may_be_retried(server, stub, brake, monkeypatch, limit, value):
    monkeypatch.setattr(f"edgesift_proto.limits.{limit}", value)
    calls = [hold(stub, brake), stub.Classify.future(request(0)), stub.Classify.future(request(0))]
    until(lambda: admitted(server) == 3)
    with Client(server.address) as client:
        with pytest.raises(CloudError, match="overloaded") as refusal:
            client.classify(vector(1))
        assert not isinstance(refusal.value, RefusedError)
        brake.release()
        assert [labels(call.result()) for call in calls] == ["a"] * 3
        assert client.classify(vector(1)).label == "b"


def test_grpcs_own_retry_policy_rides_out_overload(server, stub, brake, monkeypatch):
    """It applies only to a refusal that comes with no headers or message before it."""
    monkeypatch.setattr("edgesift_proto.limits.QUEUE_REQUESTS", 1)
    waits = {"initialBackoff": "0.3s", "maxBackoff": "5s", "backoffMultiplier": 3}
    policy = {"maxAttempts": 5, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"], **waits}
    config = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}]})
    first = stub.Classify.future(request(0))
    until(lambda: brake.runs)
    with grpc.insecure_channel(server.address, [("grpc.service_config", config)]) as channel:
        second = InferenceStub(channel).Classify.future(request(1))
        until(lambda: metric(server, "calls_total", method="edgesift.v1.Inference/Classify", code="RESOURCE_EXHAUSTED"))
        brake.release()
        assert labels(first.result()) + labels(second.result()) == "ab"


def test_a_full_server_does_not_wait_for_the_upload(server, stub, brake, monkeypatch):
    monkeypatch.setattr("edgesift_proto.limits.QUEUE_REQUESTS", 1)
    inbox, first = queue.SimpleQueue(), hold(stub, brake)
    for path in ("/edgesift.v1.Inference/Classify", "/inference.GRPCInferenceService/ModelInfer"):
        assert code_of(stub.channel.stream_unary(path), iter(inbox.get, None), timeout=60) == "RESOURCE_EXHAUSTED"
        inbox.put(None)
    assert stub.Describe(pb.DescribeRequest()).model == "tiny"
    brake.release()
    assert labels(first.result()) == "a"


@pytest.mark.parametrize(
    "odd",
    [
        sample([np.inf, 0, 0, 0]),
        sample([1, 0, 0]),
        sample(vector(0), key="k" * 5000),
        pb.Sample(tensor={"shape": [4], "data": bytes(12)}),
        pb.Sample(tensor={"shape": [2, 2], "data": bytes(16)}),
        pb.Sample(text="a"),
    ],
)
def test_tensors_read_together_are_checked_as_each_is_alone(stub, odd):
    batch = pb.ClassifyRequest(samples=[sample(vector(at), event_id=f"e{at}", key=f"k{at}") for at in range(8)])
    sound = stub.Classify(batch).answers
    assert [(each.event_id, each.key) for each in sound] == [(f"e{at}", f"k{at}") for at in range(8)]
    batch.samples.append(odd)
    *others, last = stub.Classify(batch).answers
    assert (others, last.error) == (list(sound), stub.Classify(pb.ClassifyRequest(samples=[odd])).answers[0].error)
    assert last.error


def test_a_large_request_lets_a_small_one_pass(server, stub, brake, monkeypatch):
    monkeypatch.setattr("edgesift_cloud.batcher._ROUND_SECONDS", 0)
    order, predict = [], CloudModel.predict
    monkeypatch.setattr(CloudModel, "predict", lambda *each: (order.append(each[1][0].argmax()), predict(*each)))
    large = stub.Classify.future(request(*[0] * 50))
    until(lambda: brake.runs)
    small = stub.Classify.future(request(1))
    until(lambda: admitted(server) == 2)
    brake.release()
    assert (labels(large.result()), labels(small.result())) == ("a" * 50, "b")
    assert order.index(1) == 1


def test_a_stream_answers_in_order_and_ends_where_a_request_cannot_be_served(stub):
    requests = [request(*range(place % 5)) for place in range(300)]
    assert [labels(each) for each in stub.ClassifyStream(iter(requests))] == ["abcd"[: at % 5] for at in range(300)]
    responses = stub.ClassifyStream(iter([request(0), request(1), request(2, model="other"), request(3)]))
    assert labels(next(responses)) + labels(next(responses)) == "ab"
    assert code_of(next, responses) == "NOT_FOUND"


def test_stopping_answers_what_was_admitted_and_waits_for_no_idle_stream(server, stub, brake):
    inbox = queue.SimpleQueue()
    idle = stub.ClassifyStream(iter(inbox.get, None))
    states = health_pb2_grpc.HealthStub(stub.channel).Watch(health_pb2.HealthCheckRequest())
    assert next(states).status == health_pb2.HealthCheckResponse.SERVING
    first = hold(stub, brake)
    stopping = threading.Thread(target=server.stop, args=[600])
    stopping.start()
    assert next(states).status == health_pb2.HealthCheckResponse.NOT_SERVING
    time.sleep(0.05)
    brake.release()
    assert labels(first.result()) == "a"
    stopping.join(60)
    assert not stopping.is_alive()
    assert idle.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
    inbox.put(None)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=6), st.booleans(), st.integers(0, 1000))
def test_samples_read_together_read_as_each_does_alone(windows, multilabel, seed):
    reading = Reading(CloudSpec(input=TensorInput((4,)), labels=LABELS, multilabel=multilabel), ["a", "c"])
    probabilities = reading.probabilities(np.random.default_rng(seed).normal(0, 2, (sum(windows), 4)).astype("f4"))
    together = [pb.Prediction() for _ in windows]
    reading.fill(together, probabilities, windows)
    assert together == [reading.answer(rows) for rows in np.split(probabilities, np.cumsum(windows)[:-1])]
