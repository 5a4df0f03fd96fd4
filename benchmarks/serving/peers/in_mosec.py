import os

import mosec
import numpy as np
from shared import Model


class Worker(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def deserialize(self, data):
        return np.frombuffer(data, np.float32).reshape(-1, 256)

    def forward(self, arrays):
        return list(self.model.each(arrays))

    def serialize(self, logits):
        return logits.tobytes()


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(
        Worker, num=int(os.environ["COPIES"]), max_batch_size=int(os.environ["BATCH"]), max_wait_time=1
    )
    server.run()
