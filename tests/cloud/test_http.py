import http.client
import json
import ssl

import pytest
from google.protobuf import json_format
from prometheus_client import Gauge

from edgesift_cloud import Extension, Server
from edgesift_proto import limits
from edgesift_proto.v1 import inference_pb2 as pb
from tiny_clouds import connect, labels, request

CLASSIFY = "/edgesift.v1.Inference/Classify"
SITE = "https://app.example.com"
ONE = json_format.MessageToJson(request(1))


@pytest.fixture(scope="module")
def port(tiny):
    with Server(tiny, port=0, http_port=0, origins=["https://App.example.com:443/"]) as server:
        yield server.http_port


def send(port, body=ONE, path=CLASSIFY, method="POST", tls=None, **headers):
    kind, options = (http.client.HTTPSConnection, {"context": tls}) if tls else (http.client.HTTPConnection, {})
    connection = kind("127.0.0.1", port, timeout=60, **options)
    try:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, body, {"content-type": "application/json"} | headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers
    finally:
        connection.close()


def failure(*arguments, **options):
    status, body, _ = send(*arguments, **options)
    return status, json.loads(body)["code"]


def test_json_and_protobuf(port):
    assert json.loads(send(port)[1])["answers"][0]["prediction"]["label"] == "b"
    large = json_format.MessageToJson(request(*range(1000)))
    assert labels(json_format.Parse(send(port, large)[1], pb.ClassifyResponse())) == "abcd" * 250
    status, body, headers = send(port, request(2, 3).SerializeToString(), content_type="application/proto")
    assert (status, headers["Content-Type"]) == (200, "application/proto")
    assert labels(pb.ClassifyResponse.FromString(body)) == "cd"
    assert json.loads(send(port, '{"later": 1}', "/edgesift.v1.Inference/Describe")[1])["kind"] == "tensor"


def test_errors_follow_the_connect_protocol(port):
    assert failure(port, '{"model": "other"}') == (404, "not_found")
    for body in ("{", "", "[1]", '{"samples": 3}', b"\xff", "[" * 100_000, json.dumps({"samples": [{}] * 1025})):
        assert failure(port, body) == (400, "invalid_argument")
    assert failure(port, json.dumps({"later": [0] * (limits.JSON_MARKS + 1)})) == (400, "invalid_argument")
    assert failure(port, connect_timeout_ms="soon") == (400, "invalid_argument")
    assert failure(port, connect_timeout_ms="0") == (504, "deadline_exceeded")
    assert failure(port, content_encoding="gzip") == (501, "unimplemented")
    assert failure(port, b"", content_length=str(limits.MESSAGE_BYTES + 1)) == (429, "resource_exhausted")
    assert failure(port, iter([b" " * limits.MB] * 17)) == (429, "resource_exhausted")
    assert send(port, content_type="text/plain")[0] == 415
    assert send(port, method="GET")[0] == 405
    assert send(port, path=f"{CLASSIFY}Stream")[0] == 404


def test_only_listed_origins_may_call(port):
    status, _, headers = send(port, None, method="OPTIONS", origin=SITE)
    assert (status, headers["Access-Control-Allow-Origin"]) == (204, SITE)
    assert "Authorization" in headers["Access-Control-Allow-Headers"]
    assert send(port, "{", origin=SITE)[2]["Access-Control-Allow-Origin"] == SITE
    for method in ("OPTIONS", "POST"):
        status, _, headers = send(port, method=method, origin=f"{SITE}.example.org")
        assert (status, headers["Access-Control-Allow-Origin"]) == (403, None)


def test_tls_tokens_certificates_and_rate_are_the_same_as_for_grpc(tiny, keys):
    trusting = ssl.create_default_context(cafile=keys / "ca.pem")
    trusting.verify_flags |= ssl.VERIFY_X509_STRICT
    token = f"Bearer {(keys / 'devices/one.token').read_text()}"
    options = {"port": 0, "http_port": 0, "tls": (keys / "server.pem", keys / "server.key")}
    with Server(tiny, tokens=keys / "tokens.db", rate=0.1, **options) as server:
        assert failure(server.http_port, tls=trusting) == (401, "unauthenticated")
        many = json_format.MessageToJson(request(*range(100)))
        assert send(server.http_port, many, tls=trusting, authorization=token)[0] == 200
        assert failure(server.http_port, tls=trusting, authorization=token) == (429, "resource_exhausted")
    with Server(tiny, client_ca=keys / "ca.pem", **options) as server:
        with pytest.raises(OSError):
            send(server.http_port, tls=trusting)
        trusting.load_cert_chain(keys / "devices/one.pem", keys / "devices/one.key")
        assert send(server.http_port, tls=trusting)[0] == 200


def test_metrics_hold_the_servers_and_an_extensions(tiny):
    class Counting(Extension):
        def start(self, server):
            Gauge("answer", "", registry=server.collectors).set(42)

    with Server(tiny, port=0, metrics_port=0, extensions=[Counting()]) as server, connect(server.address) as stub:
        stub.Classify(request(0, 1, 2))
        page = send(server.metrics_port, None, "/metrics", "GET")[1].decode().splitlines()
        assert send(server.metrics_port, None, "/healthz", "GET")[0] == 200
        assert send(server.metrics_port)[0] == 404
    assert "answer 42.0" in page
    assert f'edgesift_samples_total{{model="tiny",outcome="answered",version="{server.current["tiny"]}"}} 3.0' in page
