import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import edgesift
from edgesift import Audio, Cascade, EdgesiftError, Pixels, SampleError, Status
from edgesift.testing import FakeServer
from edgesift_cloud import Server
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1 import inference_pb2_grpc
from made_up import SHAPES, picture, recording, sound


@pytest.fixture
def silent_peer():
    """Accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_the_exports_are_these_and_every_error_has_one_root():
    errors = {"BundleError", "CloudError", "EdgesiftError", "OutboxError", "RuntimeUnusableError", "SampleError"}
    assert set(edgesift.__all__) == errors | {
        "Audio",
        "Cascade",
        "CascadeStream",
        "Client",
        "Event",
        "Filter",
        "Pixels",
        "Result",
        "Stats",
        "Status",
        "Stream",
    }
    assert all(issubclass(getattr(edgesift, name), EdgesiftError) for name in errors)


def test_targets_are_answered_and_background_stays(sound_bundle, sound_server):
    with Cascade(sound_bundle, sound_server) as cascade:
        found = cascade.classify(Audio(sound("fall", 1, rate=48_000), 48_000), key="a1")
        stopped = cascade.classify(Audio(sound("low"), 16_000), key="a1")
        stats = cascade.stats()
    assert (found.key, found.status, found.label, found.unsure) == ("a1", "answered", "fall", False)
    assert found.confidence > 0.5
    assert found.probability > stopped.probability
    assert (stopped.key, stopped.status, stopped.label) == ("a1", "filtered", None)
    assert (stats.filtered, stats.forwarded, stats.answered, stats.failed) == (1, 1, 1, {})


def test_every_thread_gets_its_own_answer(picture_bundle, picture_server, tmp_path):
    names = SHAPES * 25
    with Cascade(picture_bundle, picture_server, outbox=tmp_path) as cascade, ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda at: cascade.classify(picture(names[at], at), key=names[at], timeout=60), range(100))
        )
    answered = [result for result in results if result.status is Status.ANSWERED]
    assert [result.key for result in results] == list(names)
    assert 45 <= len(answered) <= 55
    assert all(result.label == result.key for result in answered)
    assert len({result.event_id for result in answered}) == len(answered)


def test_the_caller_may_reuse_its_buffer_at_once(picture_bundle, picture_server, target, tmp_path):
    results = []
    with Cascade(picture_bundle, picture_server, outbox=tmp_path, on_result=results.append) as cascade:
        for _ in range(10):
            frame = np.array(target)
            assert cascade.submit(Pixels(frame), key="same").status == "queued"
            frame[:] = 0
        assert cascade.flush()
    assert [(result.key, result.label) for result in results] == [("same", "ant")] * 10


def test_candidates_wait_through_an_outage_and_a_restart(picture_bundle, target, tmp_path):
    port = free_port()
    with Cascade(picture_bundle, f"localhost:{port}", outbox=tmp_path) as cascade:
        queued = cascade.classify(target, key="late", timeout=0.2)
        assert queued.status == "queued"
        assert not cascade.flush(timeout=0.1)
    with Cascade(picture_bundle, f"localhost:{port}", outbox=tmp_path) as cascade, Server(picture_bundle, port=port):
        assert cascade.flush()
    with Cascade(picture_bundle, f"localhost:{port}", outbox=tmp_path) as cascade:
        (late,) = cascade.collect()
        assert cascade.collect() == []
    assert (late.key, late.event_id, late.score, late.label) == ("late", queued.event_id, queued.score, "ant")


def test_a_peer_that_never_answers_hangs_nothing(picture_bundle, silent_peer, target, tmp_path):
    with Cascade(picture_bundle, silent_peer, outbox=tmp_path) as cascade:
        assert cascade.classify(target, timeout=0.2).status == "queued"
    assert not cascade.stats().sender_alive
    with pytest.raises(EdgesiftError, match="closed"):
        cascade.submit(target)


def test_a_full_outbox_fails_the_new_candidate(picture_bundle, silent_peer, target, tmp_path):
    with Cascade(picture_bundle, silent_peer, outbox=tmp_path, outbox_bytes=2000) as cascade:
        statuses = [cascade.submit(target).status for _ in range(5)]
        stats = cascade.stats()
    assert (statuses[0], statuses[-1]) == ("queued", "failed")
    assert (stats.waiting, stats.failed) == (statuses.count("queued"), {"outbox": statuses.count("failed")})


def test_what_the_server_never_takes_fails_alone_and_a_bad_token_drops_nothing(picture_bundle, target, tmp_path):
    token_is_good = threading.Event()
    refused_once = threading.Event()

    class Picky(inference_pb2_grpc.InferenceServicer):
        def Classify(self, request, context):
            if not token_is_good.is_set() or ("authorization", "Bearer abc") not in context.invocation_metadata():
                refused_once.set()
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "expired")
            if any(sample.key == "bad" for sample in request.samples):
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "never")
            answers = [
                pb.Answer(event_id=each.event_id, key=each.key, prediction={"label": "x"}) for each in request.samples
            ]
            return pb.ClassifyResponse(answers=answers)

    server = grpc.server(ThreadPoolExecutor(1))
    inference_pb2_grpc.add_InferenceServicer_to_server(Picky(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with Cascade(picture_bundle, address, outbox=tmp_path, token="abc") as cascade:
        for key in ("a", "bad", "b"):
            cascade.submit(target, key)
        assert refused_once.wait(30)
        token_is_good.set()
        assert cascade.flush()
        assert [(each.key, each.status) for each in cascade.collect()] == [
            ("a", "answered"),
            ("bad", "failed"),
            ("b", "answered"),
        ]
    server.stop(0)


@pytest.mark.parametrize("fault", [ZeroDivisionError, SystemExit])
def test_a_faulty_callback_stops_nothing_and_loses_nothing(picture_bundle, picture_server, target, tmp_path, fault):
    def fail(result):
        raise fault

    with Cascade(picture_bundle, picture_server, outbox=tmp_path, on_result=fail) as cascade:
        cascade.submit(target, key="kept")
        assert cascade.flush()
        assert cascade.classify(target).label == "ant"
        assert (cascade.stats().callback_errors, cascade.stats().uncollected) == (1, 1)
    results = []
    with Cascade(picture_bundle, picture_server, outbox=tmp_path, on_result=results.append) as cascade:
        assert cascade.flush()
    assert [(result.key, result.label) for result in results] == [("kept", "ant")]


def test_a_dead_sender_shows_and_loses_nothing(picture_bundle, picture_server, target, tmp_path):
    with Cascade(picture_bundle, picture_server, outbox=tmp_path) as cascade:
        cascade._transport.classify = None
        cascade.submit(target, key="kept")
        assert not cascade.flush()
        assert not cascade.stats().sender_alive
        with pytest.raises(EdgesiftError, match="sender has stopped"):
            cascade.submit(target)
    with Cascade(picture_bundle, picture_server, outbox=tmp_path) as cascade:
        assert cascade.flush()
        assert [result.key for result in cascade.collect()] == ["kept"]


def test_await_gives_each_task_its_answer_and_a_cancelled_one_is_not_lost(picture_bundle, target, tmp_path):
    async def main():
        late = []

        async def receive(result):
            late.append(result.key)

        with (
            FakeServer(picture_bundle, label=str.upper) as server,
            Cascade(picture_bundle, server.address, outbox=tmp_path, on_result=receive) as cascade,
        ):
            results = await asyncio.gather(*(cascade.classify_async(target, key, timeout=60) for key in "abcdefgh"))
            assert [result.label for result in results] == list("ABCDEFGH")
            assert (await cascade.classify_async(picture("10"))).status == "filtered"
            server.online = False
            assert (await cascade.classify_async(target, "slow", timeout=0.05)).status == "queued"
            task = asyncio.create_task(cascade.classify_async(target, "cancelled", timeout=60))
            while cascade.stats().waiting < 2:
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])
            server.online = True
            assert await cascade.flush_async()
        assert late == ["slow", "cancelled"]

    asyncio.run(main())


def test_a_streams_events_are_answered_with_their_times_after_a_restart_too(sound_bundle, sound_server, tmp_path):
    samples = recording([(1, "rise"), (3, "low"), (5.5, "fall")], 6)
    with Cascade(sound_bundle, f"localhost:{free_port()}", outbox=tmp_path) as cascade:
        (queued,) = cascade.stream(sample_rate=16_000, key="hall").feed(samples)  # closing completes the second
    with Cascade(sound_bundle, sound_server, outbox=tmp_path) as cascade:
        cascade.stream(sample_rate=16_000).feed(samples[:26_000])  # and so does flushing
        assert cascade.flush()
        results = cascade.collect()
    assert [(each.key, each.label) for each in results] == [("hall", "rise"), ("hall", "fall"), (None, "rise")]
    assert (results[0].start, results[0].end, results[0].event_id) == (queued.start, queued.end, queued.event_id)
    assert results[1].start < 5.75 < results[1].end


def test_the_fake_server_fails_a_sample_on_request_and_serves_a_client(picture_bundle, target):
    def label(key):
        if key == "bad":
            raise SampleError("as arranged")
        return "cat"

    with FakeServer(picture_bundle / "device", label) as server, edgesift.Client(server.address) as client:
        assert client.classify(target, "good").label == "cat"
        with pytest.raises(SampleError, match="as arranged"):
            client.classify(target, "bad")
    assert server.keys == ["good", "bad"]


def test_bad_arguments_raise_our_errors(picture_bundle, picture_server, target, tmp_path):
    with pytest.raises(EdgesiftError, match="HOST:PORT"):
        Cascade(picture_bundle, "http://localhost")
    with Cascade(picture_bundle, picture_server, outbox=tmp_path) as cascade:
        with pytest.raises(SampleError, match="key"):
            cascade.classify(target, key=7)
        with pytest.raises(SampleError, match="NaN"):
            cascade.classify(Pixels(np.full((4, 4), np.nan)))
