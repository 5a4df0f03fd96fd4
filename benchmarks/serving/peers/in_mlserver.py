import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse
from shared import Model


class Runtime(MLModel):
    async def load(self):
        self.model = Model()
        return True

    async def predict(self, payload):
        tensor = payload.inputs[0]
        (logits,) = self.model.each([np.asarray(tensor.data.root, np.float32).reshape(tensor.shape)])
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("y", logits)])
