import queue
import shutil
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from edgesift import Client, CloudError, EdgesiftError
from edgesift._transport import RefusedError, Transport
from edgesift_cloud import CallError, Extension, Server, add_tokens, list_devices, revoke_tokens
from edgesift_cloud.credentials import make_credentials
from tiny_clouds import Brake, admitted, code_of, connect, labels, metric, request, until, vector


class Recorder(Extension):
    def __init__(self):
        self.seen = []

    async def answered(self, caller, request, response):
        if request.distilled_from == "full":
            raise CallError(grpc.StatusCode.UNAVAILABLE, "the disk is full")
        self.seen.append((caller, labels(response)))


def tls(keys):
    return keys / "server.pem", keys / "server.key"


def token(keys, device="one"):
    return (keys / "devices" / f"{device}.token").read_text()


def bearer(keys, device="one"):
    return [("authorization", f"Bearer {token(keys, device)}")]


def cert(keys, device="one"):
    return keys / "devices" / f"{device}.pem", keys / "devices" / f"{device}.key"


def refusal(server, **options):
    with Client(server.address, **options) as client, pytest.raises(CloudError) as failure:
        client.classify(vector(0))
    assert not isinstance(failure.value, RefusedError)
    return str(failure.value)


def test_an_open_address_needs_both_tls_and_authentication(keys, tmp_path):
    for options in ({}, {"tls": tls(keys)}, {"tokens": keys / "tokens.db"}):
        with pytest.raises(EdgesiftError, match="--insecure"):
            Server(tmp_path / "no bundle", host="0.0.0.0", **options)
    with pytest.raises(EdgesiftError, match="no bundle folder"):
        Server(tmp_path / "no bundle", host="0.0.0.0", tls=tls(keys), tokens=keys / "tokens.db")


def test_files_that_cannot_be_used_are_named(tiny, keys):
    for options, cause in [
        ({"tls": tls(keys)[::-1]}, "not a PEM certificate and its key"),
        ({"tls": (keys / "server.pem", cert(keys)[1])}, "not a PEM certificate and its key"),
        ({"tls": (keys / "gone.pem", keys / "server.key")}, "cannot read .*gone.pem"),
        ({"tls": tls(keys), "client_ca": keys / "tokens.db"}, "tokens.db is not a PEM"),
        ({"client_ca": keys / "ca.pem"}, "need TLS"),
        ({"tokens": keys / "ca.pem"}, "ca.pem as a file of tokens"),
        ({"tokens": keys / "gone.db"}, "gone.db as a file of tokens"),
    ]:
        with pytest.raises(EdgesiftError, match=cause):
            Server(tiny, port=0, **options)
    with pytest.raises(EdgesiftError, match="holds no certificate"):
        Client("localhost:1", cert=(cert(keys)[1], cert(keys)[1]))


def test_tokens_over_tls_name_the_device_until_they_are_revoked(tiny, keys):
    recorder, file, ca = Recorder(), keys / "tokens.db", keys / "ca.pem"
    assert token(keys).encode() not in file.read_bytes()
    with Server(tiny, port=0, tls=tls(keys), tokens=file, extensions=[recorder]) as server:
        assert "needs a token" in refusal(server, ca=ca)
        assert "unknown" in refusal(server, ca=ca, token="guess")
        assert "cannot reach" in refusal(server, token=token(keys))
        late = add_tokens(file, ["late"])["late"]
        for each in (token(keys), late):
            with Client(server.address, ca=ca, token=each) as client:
                client.classify(vector(1))
        revoke_tokens(file, ["one"])
        assert "revoked" in refusal(server, ca=ca, token=token(keys))
        shutil.move(file, keys / "moved.db")
        assert "cannot read its file of tokens" in refusal(server, ca=ca, token=late)
        add_tokens(file, ["other"])
        assert "revoked" in refusal(server, ca=ca, token=late)
    assert recorder.seen == [("one", "b"), ("late", "b")]


def test_client_certificates(tiny, keys, tmp_path):
    make_credentials(foreign := tmp_path / "foreign", devices=["one"])
    recorder, ca = Recorder(), keys / "ca.pem"
    with Server(tiny, port=0, tls=tls(keys), client_ca=ca, extensions=[recorder]) as server:
        with Client(server.address, ca=ca, cert=cert(keys, "two")) as client:
            client.classify(vector(2))
        for options in ({"ca": ca}, {"ca": ca, "cert": cert(foreign)}, {"ca": foreign / "ca.pem", "cert": cert(keys)}):
            assert "cannot reach" in refusal(server, **options)
    assert recorder.seen == [("two", "c")]
    with Server(tiny, port=0, tls=tls(keys), client_ca=ca, tokens=keys / "tokens.db") as server:
        assert "different devices" in refusal(server, ca=ca, cert=cert(keys, "two"), token=token(keys))


def test_every_method_but_health_needs_a_token(tiny, keys):
    with Server(tiny, port=0, tokens=keys / "tokens.db") as server, connect(server.address) as stub:
        codes = {}
        for name in server._routes.methods:
            call = stub.channel.stream_stream(f"/{name}")(iter([b""]))
            if name.endswith(("ServerLive", "ServerReady")):
                list(call)
            codes[name.partition("/")[2]] = call.code().name
        health = health_pb2_grpc.HealthStub(stub.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING
    assert (codes.pop("ServerLive"), codes.pop("ServerReady")) == ("OK", "OK")
    assert {"Classify", "ClassifyStream", "Describe", "ModelInfer", "ServerReflectionInfo"} <= codes.keys()
    assert set(codes.values()) == {"UNAUTHENTICATED"}


def test_revoking_ends_an_open_stream(tiny, keys):
    inbox = queue.SimpleQueue()
    with Server(tiny, port=0, tokens=keys / "tokens.db") as server, connect(server.address) as stub:
        responses = stub.ClassifyStream(iter(inbox.get, None), metadata=bearer(keys))
        inbox.put(request(0))
        assert labels(next(responses)) == "a"
        revoke_tokens(keys / "tokens.db", ["one"])
        inbox.put(request(0))
        assert code_of(next, responses) == "UNAUTHENTICATED"
        inbox.put(None)


def test_the_rate_is_each_devices_own(tiny, keys):
    with Server(tiny, port=0, tokens=keys / "tokens.db", rate=0.5) as server, connect(server.address) as stub:
        assert len(stub.Classify(request(*range(1000)), metadata=bearer(keys)).answers) == 1000
        assert "over its rate of 0.5" in refusal(server, token=token(keys))
        assert labels(stub.Classify(request(0), metadata=bearer(keys, "two"))) == "a"


def test_one_device_cannot_fill_the_queue(tiny, keys, monkeypatch):
    monkeypatch.setattr("edgesift_proto.limits.QUEUE_REQUESTS", 4)
    monkeypatch.setattr("edgesift_proto.limits.QUEUE_SECONDS", 1e4)
    with Server(tiny, port=0, tokens=keys / "tokens.db") as server, connect(server.address) as stub:
        brake = Brake(monkeypatch)
        calls = [stub.Classify.future(request(0), metadata=bearer(keys)) for _ in range(2)]
        until(lambda: admitted(server) == 2)
        assert "too much in the queue" in refusal(server, token=token(keys))
        calls.append(stub.Classify.future(request(1), metadata=bearer(keys, "two")))
        until(lambda: admitted(server) == 3)
        brake.release()
        assert [labels(call.result()) for call in calls] == ["a", "a", "b"]
        assert labels(stub.Classify(request(2), metadata=bearer(keys))) == "c"


def test_a_backlog_in_messages_larger_than_the_burst_gets_through(tiny, keys, monkeypatch):
    monkeypatch.setattr("edgesift_proto.limits.BURST_SECONDS", 0.01)
    with Server(tiny, port=0, tokens=keys / "tokens.db", rate=1000) as server:
        transport, sent, start = Transport(server.address, "", token(keys), None, False), 0, time.monotonic()
        while sent < 4 and time.monotonic() < start + 60:
            try:
                sent += len(transport.classify(request(*range(100)).samples, 30).answers) // 100
            except CloudError as error:
                assert not isinstance(error, RefusedError)
        transport.close()
    assert sent == 4
    assert time.monotonic() - start > 0.28


def test_an_extension_that_cannot_keep_an_answer_fails_the_call(tiny):
    with Server(tiny, port=0, extensions=[Recorder()]) as server, connect(server.address) as stub:
        assert code_of(stub.Classify, request(0, distilled_from="full")) == "UNAVAILABLE"
        assert metric(server, "calls_total", method="edgesift.v1.Inference/Classify", code="UNAVAILABLE") == 1


def test_the_commands(cli, tmp_path):
    keys = tmp_path / "keys"
    status, out, _ = cli("credentials", keys, "--host", "edge.example.com", "--device", "cam-1")
    assert (status, out.split()[-1]) == (0, str(keys / "tokens.db"))
    assert {path.stat().st_mode & 0o077 for path in (keys / "server.key", *keys.glob("devices/*.[kt]*"))} == {0}
    assert "never overwritten" in cli("credentials", keys)[2]
    assert cli("tokens", "add", keys / "tokens.db", "cam-2", "cam-3")[1].split()[::2] == ["cam-2", "cam-3"]
    assert "no token for cam-9, so none" in cli("tokens", "revoke", keys / "tokens.db", "cam-1", "cam-9")[2]
    assert cli("tokens", "revoke", keys / "tokens.db", "cam-2")[0] == 0
    assert (
        cli("tokens", "list", keys / "tokens.db")[1].split() == list_devices(keys / "tokens.db") == ["cam-1", "cam-3"]
    )
    assert "a device's name" in cli("credentials", tmp_path / "other", "--device", "../x")[2]
