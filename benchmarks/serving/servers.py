"""Starts each server on loopback, on the first core, and says what a request to it looks like."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np
from tritonclient.grpc import service_pb2 as oip

from edgesift_proto.v1 import inference_pb2 as pb

SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
PEERS = Path(__file__).resolve().with_name("peers")
INFER = "/inference.GRPCInferenceService/ModelInfer"
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Running:
    """Items are rows of floats, the bytes of picture files, or (for edgesift) samples."""

    name: str
    setting: str
    port: int
    path: str
    session: int = 0
    # Of a plain POST; gRPC has none.
    content_type: str = ""
    metrics_port: int = 0
    # A folder of `edgesift credentials`, for TLS and a token.
    keys: Path | None = None
    device: str = "device"

    @property
    def authorization(self):
        return f"Bearer {(self.keys / f'devices/{self.device}.token').read_text()}"

    def body(self, items):
        if isinstance(items[0], pb.Sample):
            return pb.ClassifyRequest(samples=items).SerializeToString()
        photos = isinstance(items[0], bytes)
        if self.name == "mosec":
            return items.tobytes()
        if self.path != INFER:
            contents = [
                {"media": each, "fitted": True} if photos else {"tensor": {"shape": each.shape, "data": each.tobytes()}}
                for each in items
            ]
            samples = [pb.Sample(event_id=os.urandom(16).hex(), **content) for content in contents]
            return pb.ClassifyRequest(samples=samples).SerializeToString()
        raw = b"".join(len(each).to_bytes(4, "little") + each for each in items) if photos else items.tobytes()
        tensor = (
            {"datatype": "BYTES", "shape": [len(items), 1]} if photos else {"datatype": "FP32", "shape": items.shape}
        )
        request = oip.ModelInferRequest(model_name="model", inputs=[{"name": "x", **tensor}], raw_input_contents=[raw])
        return request.SerializeToString()

    def ask(self, items):
        """The response's bytes."""
        if self.content_type:
            url, headers = f"http://127.0.0.1:{self.port}{self.path}", {"Content-Type": self.content_type}
            return _OPENER.open(urllib.request.Request(url, self.body(items), headers), timeout=60).read()
        if self.keys:
            trust = grpc.ssl_channel_credentials((self.keys / "ca.pem").read_bytes())
            with grpc.secure_channel(f"127.0.0.1:{self.port}", trust) as channel:
                metadata = [("authorization", self.authorization)]
                return channel.unary_unary(self.path)(self.body(items), timeout=60, metadata=metadata)
        with grpc.insecure_channel(f"127.0.0.1:{self.port}") as channel:
            return channel.unary_unary(self.path)(self.body(items), timeout=60)

    def labels(self, items, names):
        response = self.ask(items)
        if self.name == "edgesift":
            return [answer.prediction.label for answer in pb.ClassifyResponse.FromString(response).answers]
        raw = response if self.name == "mosec" else oip.ModelInferResponse.FromString(response).raw_output_contents[0]
        return [names[best] for best in np.frombuffer(raw, np.float32).reshape(len(items), -1).argmax(1)]

    def metric(self, pattern):
        """The sum of edgesift's series that start so."""
        page = _OPENER.open(f"http://127.0.0.1:{self.metrics_port}/metrics").read().decode()
        return sum(map(float, re.findall(rf"^{pattern}\S* (\S+)$", page, re.MULTILINE)))

    def cpu_seconds(self):
        """Of all its processes."""
        ticks = 0
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = path.read_text().rpartition(")")[2].split()
                ticks += (int(fields[3]) == self.session) * (int(fields[11]) + int(fields[12]))
        return ticks / os.sysconf("SC_CLK_TCK")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def started(server, command, probe, folder, batch_policy=False, **environment):
    """`batch_policy` is Linux's SCHED_BATCH, which edgesift gives itself."""
    if batch_policy:
        command, server.setting = ["chrt", "--batch", 0, *command], f"{server.setting}, SCHED_BATCH"
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "AWS_EC2_METADATA_DISABLED": "true"} | environment
    with (folder / "log").open("w") as log:
        words = ["taskset", "-c", str(SERVER_CORE), *map(str, command)]
        process = subprocess.Popen(words, stdout=log, stderr=log, env=environment, cwd=folder, start_new_session=True)
    server.session = process.pid
    try:
        for _ in range(600):
            with suppress(OSError, grpc.RpcError):
                server.ask(probe)
                break
            assert process.poll() is None, (folder / "log").read_text()
            time.sleep(0.1)
        server.ask(probe)
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            os.killpg(process.pid, signal.SIGKILL)
        shutil.rmtree(folder)


def edgesift(bundle, probe, setting="gRPC", keys=None):
    port, other, metrics = free_port(), free_port(), free_port()
    command = [Path(sys.executable).with_name("edgesift"), "serve", bundle, "--threads", 1, "--metrics-port", metrics]
    server = Running("edgesift", setting, port, "/edgesift.v1.Inference/Classify", metrics_port=metrics, keys=keys)
    if keys:  # one token stands in for all the devices, so it has their rate
        command += ["--tls", keys / "server.pem", keys / "server.key", "--tokens", keys / "tokens.db", "--rate", 1e9]
    if setting == "HTTP":
        server.content_type = "application/proto"
    ports = ["--port", other, "--http-port", port] if setting == "HTTP" else ["--port", port]
    return started(server, command + ports, probe, Path(tempfile.mkdtemp()))


def bare_grpcio(probe):
    server = Running("grpcio", "no model", port := free_port(), INFER)
    return started(server, [sys.executable, PEERS / "in_grpcio.py", port], probe, Path(tempfile.mkdtemp()), True)


def triton(peers, model, probe, classes, delay_us, copies, batch=1024, batch_policy=False):
    folder, port = Path(tempfile.mkdtemp()), free_port()
    packages = peers / "triton/lib/python3.11/site-packages"
    home = packages / "pytriton/tritonserver"
    shutil.copytree(home / "backends", folder / "backends", copy_function=os.symlink)
    shutil.copy(home / "python_backend_stubs/3.11/triton_python_backend_stub", folder / "backends/python")
    (folder / "models/model/1").mkdir(parents=True)
    shutil.copy(PEERS / "in_triton.py", folder / "models/model/1/model.py")
    shutil.copy(PEERS / "shared.py", folder / "models/model/1")
    takes = "data_type: TYPE_STRING dims: [1]" if isinstance(probe[0], bytes) else "data_type: TYPE_FP32 dims: [256]"
    (folder / "models/model/config.pbtxt").write_text(
        f"""backend: "python" max_batch_size: {batch}
        input [{{ name: "x" {takes} }}] output [{{ name: "y" data_type: TYPE_FP32 dims: [{classes}] }}]
        dynamic_batching {{ max_queue_delay_microseconds: {delay_us} }}
        instance_group [{{ count: {copies} kind: KIND_CPU }}]"""
    )
    command = [
        *(home / "bin/tritonserver", f"--model-repository={folder}/models", f"--backend-directory={folder}/backends"),
        *("--allow-http=false", "--allow-metrics=false", "--grpc-address=127.0.0.1", f"--grpc-port={port}"),
    ]
    return started(
        Running("Triton", f"batch {batch}, delay {delay_us} µs, {copies} instance", port, INFER),
        *(command, probe, folder, batch_policy),
        MODEL=str(model),
        PATH=f"{peers}/triton/bin:{os.environ['PATH']}",
        PYTHONPATH=str(packages),
        LD_LIBRARY_PATH=f"{sysconfig.get_config_var('LIBDIR')}:{packages}/nvidia_pytriton.libs",
    )


def mlserver(peers, model, probe, batch):
    folder, port = Path(tempfile.mkdtemp()), free_port()
    ports = {"grpc_port": port, "http_port": free_port(), "metrics_port": free_port()}
    settings = {"host": "127.0.0.1", "debug": False, "parallel_workers": 0, "metrics_endpoint": None, **ports}
    batching = {"max_batch_size": batch, "max_batch_time": 0.001} if batch > 1 else {}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(
        json.dumps({"name": "model", "implementation": "in_mlserver.Runtime", **batching})
    )
    server, command = (
        Running("MLServer", f"batch {batch}", port, INFER),
        [peers / "mlserver/bin/mlserver", "start", "."],
    )
    return started(server, command, probe, folder, MODEL=str(model), PYTHONPATH=str(PEERS))


def mosec(peers, model, probe, batch, copies, batch_policy=False):
    folder, port = Path(tempfile.mkdtemp()), free_port()
    command = [peers / "mosec/bin/python", PEERS / "in_mosec.py", "--address", "127.0.0.1", "--port", port]
    return started(
        Running(
            "mosec", f"batch {batch}, {copies} worker", port, "/inference", content_type="application/octet-stream"
        ),
        *([*command, "--log-level", "error", "--path", folder / "sockets"], probe, folder, batch_policy),
        MODEL=str(model),
        PYTHONPATH=str(PEERS),
        BATCH=str(batch),
        COPIES=str(copies),
    )
