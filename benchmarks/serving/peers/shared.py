"""What the peers' model code shares. They return bare logits, which is less work than edgesift's answers."""

import gc
import os

import numpy as np
import onnxruntime


class Model:
    def __init__(self):
        gc.set_threshold(20_000)  # as in edgesift's server
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(os.environ["MODEL"], options)
        self.input = self.session.get_inputs()[0].name

    def each(self, arrays):
        """One run for all the requests' arrays, and each one's part of the result."""
        logits = self.session.run(None, {self.input: np.concatenate(arrays)})[0]
        start = 0
        for array in arrays:
            yield logits[start : start + len(array)]
            start += len(array)
