"""The `edgesift.v1.Inference` methods for one bundle."""

import grpc
import msgspec

from edgesift_cloud.model import CloudModel
from edgesift_proto import limits
from edgesift_proto.arrays import Array
from edgesift_proto.bundle import PathLike, read_manifest, verify
from edgesift_proto.errors import SampleError
from edgesift_proto.manifests import CloudManifest
from edgesift_proto.v1 import inference_pb2 as pb

# A request's samples are decoded and run in parts of about this size.
_PART_BYTES = 16 * limits.MB


class Service:
    def __init__(self, bundle: PathLike) -> None:
        folder, self.manifest = read_manifest(bundle, CloudManifest)
        verify(folder, self.manifest)
        self._model = CloudModel(folder, self.manifest.model, self.manifest.targets)

    def Describe(self, request: pb.DescribeRequest, context: grpc.ServicerContext) -> pb.DescribeResponse:
        self._check_name(request.model, context)
        spec = self.manifest.model
        return pb.DescribeResponse(
            model=self.manifest.name,
            version=self.manifest.fingerprint,
            kind=spec.input.kind,
            labels=spec.labels,
            input_json=msgspec.json.encode(spec.input).decode(),
        )

    def Classify(self, request: pb.ClassifyRequest, context: grpc.ServicerContext) -> pb.ClassifyResponse:
        self._check_name(request.model, context)
        if len(request.samples) > limits.SAMPLES_PER_MESSAGE:
            context.abort(
                grpc.StatusCode.INVALID_ARGUMENT, f"a request holds {limits.SAMPLES_PER_MESSAGE} samples at most"
            )
        response = pb.ClassifyResponse(model=self.manifest.name, version=self.manifest.fingerprint)
        part: list[tuple[pb.Answer, Array]] = []
        size = 0
        for sample in request.samples:
            answer = response.answers.add(event_id=sample.event_id, key=sample.key)
            try:
                part.append((answer, self.manifest.model.input.unpack(sample)))
            except SampleError as error:
                answer.error = str(error)
                continue
            size += part[-1][1].nbytes
            if size > _PART_BYTES:
                self._answer(part)
                part, size = [], 0
                if not context.is_active():
                    break
        if part:
            self._answer(part)
        return response

    def _answer(self, part: list[tuple[pb.Answer, Array]]) -> None:
        try:
            predictions = self._model.predict([windows for _, windows in part])
        except SampleError as error:
            if len(part) == 1:
                part[0][0].error = str(error)
                return
            for each in part:  # to find the one at fault
                self._answer([each])
            return
        for (answer, _), prediction in zip(part, predictions, strict=True):
            answer.prediction.CopyFrom(prediction)

    def _check_name(self, name: str, context: grpc.ServicerContext) -> None:
        if name and name != self.manifest.name:
            context.abort(
                grpc.StatusCode.NOT_FOUND, f"this server has the model {self.manifest.name!r}, not {name[:80]!r}"
            )
