"""The files of deploy/, and other people's programs. They need nginx, grpcurl, curl and kubernetes-validate."""

import json
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import yaml
from google.protobuf import json_format

from edgesift import Cascade
from edgesift_cloud import Server
from edgesift_tools.cli import parser
from tiny_clouds import request, serving, until

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_the_image_and_the_pods_start_the_server_safely_and_probe_its_ports():
    command = json.loads(re.search(r"^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[1])
    deployment, *_ = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    for words in (command, container["args"]):
        options = parser().parse_args(words)
        assert {"tls", "tokens"} <= vars(options).keys()
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports[container["readinessProbe"]["httpGet"]["port"]] == options.metrics_port
    mounts = tuple(mount["mountPath"] for mount in container["volumeMounts"])
    assert all(path.startswith(mounts) for path in (*options.bundle, *options.tls, options.tokens))


@pytest.mark.field
def test_the_manifests_fit_the_schemas_of_kubernetes():
    command = ["kubernetes-validate", "--strict", DEPLOY / "kubernetes.yaml"]
    report = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert report.count(" passed for resource ") == 4


def accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def nginx(folder, keys, replicas):
    """The shipped file, with its addresses and paths replaced."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    text = (DEPLOY / "nginx.conf").read_text()
    for old, new in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/edgesift": keys,
        "/run": folder,
        "127.0.0.1:50051 ": f"{replicas[0].address} ",
        "127.0.0.1:50052 ": f"{replicas[1].address} ",
    }.items():
        assert old in text
        text = text.replace(old, str(new))
    (folder / "nginx.conf").write_text(text)
    with subprocess.Popen(["nginx", "-c", folder / "nginx.conf", "-e", "stderr", "-g", "daemon off;"]) as process:
        try:
            until(lambda: accepts(port))
            yield f"localhost:{port}"
        finally:
            process.terminate()


@pytest.mark.field
def test_a_replica_behind_nginx_is_killed_under_load_and_no_candidate_is_lost(picture_bundle, target, keys, tmp_path):
    results, token = [], (keys / "devices/one.token").read_text()
    with ExitStack() as stack:
        words = picture_bundle, "--port", 0, "--tokens", keys / "tokens.db"
        replicas = [stack.enter_context(serving(*words)) for _ in range(2)]
        address = stack.enter_context(nginx(tmp_path, keys, replicas))
        options = {"on_result": results.append, "token": token, "ca": keys / "ca.pem"}
        devices = [
            stack.enter_context(Cascade(picture_bundle, address, outbox=tmp_path / each, **options)) for each in "abcd"
        ]
        stack.callback(replicas[0].kill)
        for number in range(1000):
            assert devices[number % 4].submit(target, key=str(number)).status == "queued"
            if number == 300:  # frozen first, so that calls are surely inside it when it dies
                until(lambda: len(results) > 200)
                replicas[0].send_signal(signal.SIGSTOP)
            if number == 600:
                assert not all(device.flush(0.5) for device in devices)
                replicas[0].kill()
        assert all(device.flush(120) for device in devices)
    assert sorted(int(result.key) for result in results) == list(range(1000))
    assert {result.label for result in results} == {"ant"}


@pytest.mark.field
def test_grpcurl_and_curl(tiny, keys):
    header = f"authorization: Bearer {(keys / 'devices/one.token').read_text()}"
    body, tls = json_format.MessageToJson(request(2)), (keys / "server.pem", keys / "server.key")
    with Server(tiny, port=0, http_port=0, tls=tls, tokens=keys / "tokens.db") as server:

        def grpcurl(*words, data="{}"):
            command = ["grpcurl", "-cacert", keys / "ca.pem", "-H", header, "-d", data, server.address, *words]
            return subprocess.check_output(command, text=True)

        assert {"edgesift.v1.Inference", "inference.GRPCInferenceService"} <= set(grpcurl("list").split())
        assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
        assert json.loads(grpcurl("inference.GRPCInferenceService/ModelMetadata"))["name"] == "tiny"
        url = f"https://localhost:{server.http_port}/edgesift.v1.Inference/Classify"
        command = [
            "curl",
            "-s",
            "--cacert",
            keys / "ca.pem",
            "-H",
            header,
            "-H",
            "Expect: 100-continue",
            "--json",
            body,
        ]
        answers = [grpcurl("edgesift.v1.Inference/Classify", data=body), subprocess.check_output([*command, url])]
    assert [json.loads(each)["answers"][0]["prediction"]["label"] for each in answers] == ["c", "c"]
