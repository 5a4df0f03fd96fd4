import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from edgesift import BundleError, Client, EdgesiftError, SampleError
from edgesift_cloud import Server
from edgesift_proto.v1 import inference_pb2 as pb
from tiny_clouds import code_of, connect, labels, metric, request, until, vector, write_cloud


def test_several_bundles_and_versions(tiny, tmp_path):
    newer, other = (
        write_cloud(tmp_path / "new", labels=tuple("ABCD")),
        write_cloud(tmp_path / "o", "other", tuple("wxyz")),
    )
    with Server([tiny, other], port=0) as server, connect(server.address) as stub:
        old = server.current["tiny"]
        assert labels(stub.Classify(request(0, model="other"))) == "w"
        assert code_of(stub.Classify, request(0)) == "NOT_FOUND"
        _, new = server.load(newer, current=False)
        assert labels(stub.Classify(request(0, model="tiny"))) == "a"
        assert stub.Describe(pb.DescribeRequest(model="tiny", version=new)).labels == list("ABCD")
        server.load(newer)
        assert [labels(stub.Classify(request(0, model="tiny", version=each))) for each in ("", old)] == ["A", "a"]
        with pytest.raises(EdgesiftError, match="current version"):
            server.unload("tiny", new)
        server.unload("tiny", old)
        assert code_of(stub.Classify, request(0, model="tiny", version=old)) == "NOT_FOUND"


def test_a_filter_of_another_cloud_model_is_told_so(server, stub):
    fingerprints = ("", server.current["tiny"], "0123456789abcdef")
    assert [stub.Classify(request(0, distilled_from=each)).stale for each in fingerprints] == [False, False, True]
    assert metric(server, "stale_requests_total", model="tiny") == 1


def test_new_versions_take_over_with_no_failed_request(tmp_path):
    done, seen = threading.Event(), set()
    with Server(write_cloud(tmp_path), port=0) as server, Client(server.address) as client:

        def call():
            while not done.is_set():
                seen.add(client.classify(vector(0)).label)

        with ThreadPoolExecutor(4) as pool:
            callers = [pool.submit(call) for _ in range(4)]
            try:
                for label in "efg":
                    write_cloud(tmp_path, labels=(label, *"bcd"))
                    server.reload()
                    until(lambda label=label: label in seen)
            finally:
                done.set()
            assert [caller.exception() for caller in callers] == [None] * 4
        assert len(server._models.named["tiny"].versions) == 1


def test_a_client_follows_a_version_that_takes_another_input(server, tmp_path):
    with Client(server.address) as client:
        assert client.classify(vector(1)).label == "b"
        server.load(write_cloud(tmp_path, labels=tuple("vwxyz")))
        with pytest.raises(SampleError, match=r"shape \[5\], not \[4\]"):
            client.classify(vector(1))
        assert client.classify(vector(4, width=5)).label == "z"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"body": "zero = Sub (x, x)\ny = Div (zero, zero)"}, "not finite"), ({"width": 3}, "3 values, but has 4 labels")],
)
def test_a_version_that_fails_its_self_check_never_serves(server, stub, tmp_path, options, cause):
    before = server.current
    with pytest.raises(BundleError, match=f"self-check.*{cause}"):
        server.load(write_cloud(tmp_path, **options))
    assert (server.current, labels(stub.Classify(request(1)))) == (before, "b")


def test_a_model_that_is_undefined_at_one_probe_still_serves(server, tmp_path):
    server.load(write_cloud(tmp_path, body="one = Constant <value = float {1}> ()\nd = Sub (one, x)\ny = Log (d)"))
    with Client(server.address) as client:
        assert client.classify([0.5, 0.5, 0, 0.5]).label == "c"
