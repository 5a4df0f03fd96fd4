"""A stand-in for the cloud, so that applications can be tested with no model and no network."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import grpc
import msgspec

from edgesift_proto import network
from edgesift_proto.bundle import PathLike, read_manifest
from edgesift_proto.errors import SampleError
from edgesift_proto.manifests import DeviceManifest
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1 import inference_pb2_grpc

__all__ = ["FakeServer"]


class FakeServer:
    """Serves on loopback, in this process, what `bundle` (or its `device/` folder) sends. Pass on its `address`.

    `label` is every answer's label, or a function from a sample's key to it; the default is the first target. A
    function that raises `SampleError` fails that sample. While `online` is false, calls fail as in an outage.
    `keys` lists the keys of the samples that have arrived.
    """

    def __init__(self, bundle: PathLike, label: str | Callable[[str], str] | None = None) -> None:
        self._manifest = read_manifest(bundle, DeviceManifest)[1]
        self.label = self._manifest.targets[0] if label is None else label
        self.online = True
        self.keys: list[str] = []
        self._server = grpc.server(ThreadPoolExecutor(1), options=network.SERVER_OPTIONS)
        inference_pb2_grpc.add_InferenceServicer_to_server(_Service(self), self._server)  # type: ignore[no-untyped-call]
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self) -> None:
        self._server.stop(0).wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Service(inference_pb2_grpc.InferenceServicer):
    def __init__(self, fake: FakeServer) -> None:
        self._fake, self._manifest = fake, fake._manifest

    def Describe(self, request: pb.DescribeRequest, context: grpc.ServicerContext) -> pb.DescribeResponse:
        self._check_online(context)
        manifest = self._manifest
        return pb.DescribeResponse(
            model=manifest.name,
            version=manifest.cloud_fingerprint,
            kind=manifest.input.kind,
            labels=manifest.targets,
            input_json=msgspec.json.encode(manifest.input).decode(),
        )

    def Classify(self, request: pb.ClassifyRequest, context: grpc.ServicerContext) -> pb.ClassifyResponse:
        self._check_online(context)
        response = pb.ClassifyResponse(model=self._manifest.name, version=self._manifest.cloud_fingerprint)
        for sample in request.samples:
            self._fake.keys.append(sample.key)
            answer, label = response.answers.add(event_id=sample.event_id, key=sample.key), self._fake.label
            try:
                self._manifest.input.unpack(sample)
                answer.prediction.label = label if isinstance(label, str) else label(sample.key)
                answer.prediction.confidence = 1
            except SampleError as error:
                answer.error = str(error)
        return response

    def _check_online(self, context: grpc.ServicerContext) -> None:
        if not self._fake.online:
            context.abort(grpc.StatusCode.UNAVAILABLE, "the fake server is offline")
