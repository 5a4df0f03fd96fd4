import io

import numpy as np
import triton_python_backend_utils as triton
from PIL import Image
from shared import Model


def decoded(array):
    if array.dtype != object:
        return array
    return np.stack([np.asarray(Image.open(io.BytesIO(file)).convert("RGB")) for file in array.ravel()])


class TritonPythonModel:
    def initialize(self, _):
        self.model = Model()

    def execute(self, requests):
        arrays = [decoded(request.inputs()[0].as_numpy()) for request in requests]
        return [triton.InferenceResponse([triton.Tensor("y", logits)]) for logits in self.model.each(arrays)]
