"""Bundles' cloud halves that take milliseconds to make, and ways to watch a server."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import msgspec
import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from edgesift_cloud.model import CloudModel
from edgesift_proto.bundle import digest_of, file_digests
from edgesift_proto.kinds.tensor import TensorInput
from edgesift_proto.kinds.text import TextInput
from edgesift_proto.manifests import CloudManifest, CloudSpec, TokenFeed
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1.inference_pb2_grpc import InferenceStub

EDGESIFT = Path(sys.executable).with_name("edgesift")
LABELS = ("a", "b", "c", "d")
# The largest value wins. The runtime raises where one is 20 or more, and the output is NaN where one is under -1.
LARGEST = """
    places = Cast <to = 7> (x)
    table = Constant <value = float[20] {0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0}> ()
    zeros = Gather (table, places)
    one = Constant <value = float {1}> ()
    above = Add (x, one)
    roots = Sqrt (above)
    y = Add (roots, zeros)
"""


def write_cloud(folder, name="tiny", labels=LABELS, body=LARGEST, width=None):
    width = width or len(labels)
    graph = f"(float[N,{width}] x) => (float[N,{width}] y) {{ {body} }}"
    return _write(folder, name, graph, CloudSpec(input=TensorInput((width,)), labels=labels))


def write_text_cloud(folder):
    """Answers "a" to everything."""
    Tokenizer(WordLevel({"?": 0}, "?")).save(str(folder / "tokenizer.json"))
    graph = """(int64[N,T] input_ids) => (float[N,4] y) {
        axes = Constant <value = int64[1] {1}> ()
        sums = ReduceSum (input_ids, axes)
        zeros = Cast <to = 1> (sums)
        logits = Constant <value = float[4] {1,0,0,0}> ()
        y = Add (zeros, logits)
    }"""
    return _write(folder, "words", graph, CloudSpec(input=TextInput(), labels=LABELS, feed=TokenFeed(16)))


def _write(folder, name, graph, spec):
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {graph}')
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    files = file_digests(folder)
    manifest = CloudManifest(
        name=name,
        files=files,
        targets=spec.labels[:1],
        model=spec,
        fingerprint=digest_of([files, spec])[:16],
        origin="test",
    )
    fields = msgspec.to_builtins(manifest) | {"half": "cloud"}
    (folder / "manifest.json").write_text(json.dumps(fields | {"checksum": digest_of(fields)}))
    return folder


def vector(place, width=4):
    return 9 * np.eye(width, dtype="f4")[place % width]


def sample(values, **fields):
    return pb.Sample(tensor=pb.Tensor(shape=[len(values)], data=np.array(values, "<f4").tobytes()), **fields)


def request(*places, **fields):
    return pb.ClassifyRequest(samples=[sample(vector(place)) for place in places], **fields)


def labels(response):
    return "".join(answer.prediction.label or "!" for answer in response.answers)


@contextmanager
def connect(address):
    """On a connection of its own."""
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        stub = InferenceStub(channel)
        stub.channel = channel
        yield stub


def code_of(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as failure:
        call(*arguments, **options)
    return failure.value.code().name


def until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < end
        time.sleep(0.005)
    return outcome


def metric(server, name, **labels):
    return server.collectors.get_sample_value(f"edgesift_{name}", labels) or 0


def admitted(server):
    return sum(model.batcher.requests for model in server._models.named.values())


class Brake:
    """Holds the real model at its next run until `release`, and notes each run's number of samples."""

    def __init__(self, monkeypatch):
        self.runs, self._released = [], threading.Event()
        self.release, predict = self._released.set, CloudModel.predict

        def held(model, samples, predictions):
            self.runs.append(len(samples))
            assert self._released.wait(60)
            predict(model, samples, predictions)

        monkeypatch.setattr(CloudModel, "predict", held)
        # Batches are sized by the clock, which a held model and a busy machine would upset.
        monkeypatch.setattr("edgesift_cloud.batcher._ROUND_SECONDS", 1e4)


@contextmanager
def serving(*words):
    """`edgesift serve` as a process, with its `address`, and the `lines` that it has logged."""
    with subprocess.Popen([EDGESIFT, "serve", *map(str, words)], stderr=subprocess.PIPE, text=True) as process:
        process.lines = []
        reader = threading.Thread(target=lambda: process.lines.extend(process.stderr), daemon=True)
        try:
            for line in process.stderr:
                process.lines.append(line)
                if line.startswith("Serving"):
                    break
            assert process.lines[-1].startswith("Serving"), process.lines
            process.address = line.split()[-1]
            reader.start()
            yield process
        finally:
            process.terminate()
            process.wait(60)
            if reader.ident:
                reader.join(60)
