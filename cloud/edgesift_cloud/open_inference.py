"""The Open Inference Protocol (KServe V2), as another way into `Classify`."""

import math
import os
from collections.abc import Callable
from importlib import metadata
from typing import Any

from edgesift_cloud.calls import Call, CallError
from edgesift_cloud.models import Models
from edgesift_cloud.open_tensors import Port, add_output, add_samples, inputs_of, invalid
from edgesift_cloud.routes import Routes
from edgesift_cloud.service import Inference
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1 import open_inference_pb2 as oip

_OUTPUTS: dict[str, tuple[str, Callable[[pb.Answer], Any]]] = {
    "label": ("BYTES", lambda answer: answer.prediction.label),
    "confidence": ("FP32", lambda answer: math.nan if answer.error else answer.prediction.confidence),
    "unsure": ("BOOL", lambda answer: answer.prediction.unsure),
    "error": ("BYTES", lambda answer: answer.error),
}


class OpenInference:
    def __init__(self, models: Models, inference: Inference, healthy: Callable[[], bool]) -> None:
        self._models, self._inference, self._healthy = models, inference, healthy

    def add_to(self, routes: Routes) -> None:
        service = oip.DESCRIPTOR.services_by_name["GRPCInferenceService"]
        checks = {"ModelInfer": self._models.check_room}
        routes.add(service, self, package="inference", public=("ServerLive", "ServerReady"), checks=checks)

    async def ServerLive(self, request: oip.ServerLiveRequest, call: Call) -> oip.ServerLiveResponse:
        return oip.ServerLiveResponse(live=True)

    async def ServerReady(self, request: oip.ServerReadyRequest, call: Call) -> oip.ServerReadyResponse:
        return oip.ServerReadyResponse(ready=self._healthy())

    async def ModelReady(self, request: oip.ModelReadyRequest, call: Call) -> oip.ModelReadyResponse:
        try:
            return oip.ModelReadyResponse(ready=not self._models.find(request.name, request.version)[0].broken)
        except CallError:
            return oip.ModelReadyResponse(ready=False)

    async def ServerMetadata(self, request: oip.ServerMetadataRequest, call: Call) -> oip.ServerMetadataResponse:
        return oip.ServerMetadataResponse(name="edgesift", version=metadata.version("edgesift"))

    async def ModelMetadata(self, request: oip.ModelMetadataRequest, call: Call) -> oip.ModelMetadataResponse:
        version, _ = self._models.find(request.name, request.version)
        versions = self._models.named[version.name].versions
        response = oip.ModelMetadataResponse(name=version.name, versions=versions, platform="onnx_onnxv1")
        for port in inputs_of(version.input):
            response.inputs.add(name=port.name, datatype=port.datatype, shape=[-1, *port.shape])
        for name, (datatype, _read) in _OUTPUTS.items():
            response.outputs.add(name=name, datatype=datatype, shape=[-1])
        return response

    async def ModelInfer(self, request: oip.ModelInferRequest, call: Call) -> oip.ModelInferResponse:
        version, _ = self._models.find(request.model_name, request.model_version)
        wanted = [output.name for output in request.outputs[: len(_OUTPUTS) + 1]] or list(_OUTPUTS)
        if len(wanted) > len(_OUTPUTS) or not set(wanted) <= _OUTPUTS.keys():
            raise invalid(f"the model's outputs are {', '.join(_OUTPUTS)}")
        ours = pb.ClassifyRequest(model=request.model_name, version=request.model_version)
        add_samples(version.input, request, ours)
        # A request's id need not be unique, so it cannot be an event's.
        stem = os.urandom(14).hex()
        for place, sample in enumerate(ours.samples):
            sample.event_id = f"{stem}{place:04x}"
        answered = await self._inference.Classify(ours, call)
        answers = list(answered.answers)
        if "error" not in wanted:
            for place, answer in enumerate(answers):
                if answer.error:
                    raise invalid(f"sample {place}: {answer.error}; ask for the output `error`, and it fails alone")
        response = oip.ModelInferResponse(model_name=answered.model, model_version=answered.version, id=request.id)
        for name in wanted:
            datatype, read = _OUTPUTS[name]
            add_output(response, Port(name, datatype), list(map(read, answers)), raw=bool(request.raw_input_contents))
        return response
