import json
import os
import queue
import signal
import subprocess
import time
import urllib.request

import grpc
import pytest

from edgesift_cloud import Server
from edgesift_proto import network
from edgesift_proto.v1.inference_pb2_grpc import InferenceStub
from tiny_clouds import EDGESIFT, connect, labels, request, sample, serving, until, write_cloud


def events(process, name):
    logged = [json.loads(line) for line in list(process.lines) if not line.startswith("Serving")]
    return [each for each in logged if each["event"] == name]


def test_sighup_reloads_sigterm_drains_and_the_log_holds_no_secret(tmp_path, keys):
    bundle, token = write_cloud(tmp_path / "bundle"), (keys / "devices/one.token").read_text()
    with serving(bundle, "--port", 0, "--tokens", keys / "tokens.db") as process, connect(process.address) as stub:
        assert stub.Classify.future(request(0), metadata=[("authorization", "Bearer SECRET")]).code().name != "OK"
        metadata = [("authorization", f"Bearer {token}")]
        assert stub.Classify.future(request(0, model="SECRET"), metadata=metadata).code().name == "NOT_FOUND"
        upsetting = request()
        upsetting.samples.append(sample([987654, 0, 0, 0], key="SECRET"))
        assert labels(stub.Classify(upsetting, metadata=metadata)) == "!"

        (bundle / "model.onnx").write_bytes(b"half copied")
        process.send_signal(signal.SIGHUP)
        until(lambda: events(process, "not reloaded"))
        assert labels(stub.Classify(request(0), metadata=metadata)) == "a"
        write_cloud(bundle, labels=tuple("wxyz"))
        process.send_signal(signal.SIGHUP)
        until(lambda: events(process, "unloaded"))
        assert labels(stub.Classify(request(0), metadata=metadata)) == "w"
    assert (process.returncode, len(events(process, "stopped"))) == (0, 1)
    assert [each["code"] for each in events(process, "refused")] == ["UNAUTHENTICATED", "NOT_FOUND"]
    assert not any(secret in "".join(process.lines) for secret in ("SECRET", "987654", token))


def test_a_second_program_on_the_port_exits_and_a_new_one_may_follow_at_once(tiny):
    with serving(tiny, "--port", 0) as process, connect(process.address) as stub:
        port = process.address.split(":")[1]
        second = subprocess.run([EDGESIFT, "serve", tiny, "--port", port], capture_output=True, timeout=60)
        assert (second.returncode, b"another server" in second.stderr) == (1, True)
        assert labels(stub.Classify(request(1))) == "b"
        process.terminate()
        assert process.wait(60) == 0
    with serving(tiny, "--port", port), connect(process.address) as stub:
        assert labels(stub.Classify(request(2))) == "c"


@pytest.mark.field
def test_connections_are_renewed_with_no_failed_call_and_no_cut_stream(tiny, monkeypatch):
    options = dict(network.SERVER_OPTIONS)
    options["grpc.max_connection_age_ms"] //= 6000
    monkeypatch.setattr(network, "SERVER_OPTIONS", list(options.items()))
    inbox, states = queue.SimpleQueue(), []
    with Server(tiny, port=0) as server, connect(server.address) as stub:
        stub.channel.subscribe(states.append)
        responses = stub.ClassifyStream(iter(inbox.get, None))
        until(lambda: labels(stub.Classify(request(1))) == "b" and states.count(grpc.ChannelConnectivity.READY) > 3)
        inbox.put(request(2))
        inbox.put(None)
        assert [labels(each) for each in responses] == ["c"]


@pytest.mark.field
def test_workers_share_a_port_with_nobody_else_and_stop_together(tiny):
    with serving(tiny, "--port", 0, "--workers", 2, "--metrics-port", 0, "--http-port", 0) as process:
        for _ in range(40):
            with connect(process.address) as stub:
                assert labels(stub.Classify(request(1))) == "b"
        workers = events(process, "started")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        pages = [opener.open(f"http://127.0.0.1:{each['metrics']}/metrics").read() for each in workers]
        assert [b'outcome="answered"' in page for page in pages] == [True, True]
        words = [EDGESIFT, "serve", tiny, "--port", process.address.split(":")[1], "--workers", "2"]
        assert b"another server" in subprocess.run(words, capture_output=True, timeout=60).stderr
        os.kill(workers[0]["process"], signal.SIGKILL)
        assert process.wait(60) == 1
    assert "ended with the status -9" in process.lines[-1]

    with serving(tiny, "--port", 0, "--workers", 2) as process:
        pass
    assert (process.returncode, len(events(process, "stopped"))) == (0, 2)
    failed = subprocess.run([EDGESIFT, "serve", tiny / "x", "--port", "0", "--workers", "2"], capture_output=True)
    assert (failed.returncode, failed.stderr.count(b"\n"), b"no bundle folder" in failed.stderr) == (1, 1, True)


@pytest.mark.field
@pytest.mark.parametrize("shipped", [True, False])
def test_an_idle_connection_lives_with_the_shipped_settings_and_not_with_grpcs_own(tiny, monkeypatch, shipped):
    """The times between pings are a thirtieth. gRPC closes a connection at the third ping that comes too soon."""

    def quickened(options):
        pings = ("keepalive_time_ms", "min_ping_interval_without_data_ms")
        return [(name, value // 30 if name.endswith(pings) else value) for name, value in options]

    monkeypatch.setattr(network, "SERVER_OPTIONS", quickened(network.SERVER_OPTIONS) if shipped else [])
    inbox = queue.SimpleQueue()
    with (
        Server(tiny, port=0) as server,
        grpc.insecure_channel(server.address, quickened(network.CLIENT_OPTIONS)) as link,
    ):
        responses = InferenceStub(link).ClassifyStream(iter(inbox.get, None))  # a client pings only during a call
        if shipped:
            time.sleep(12)
            inbox.put(request(1))
            assert labels(next(responses)) == "b"
        else:
            until(responses.done)
            assert "too many pings" in responses.details().lower()
        inbox.put(None)
