"""Samples that run together, and fail alone."""

import math
import time
from itertools import compress

import numpy as np

from edgesift_cloud.version import Version
from edgesift_proto import limits
from edgesift_proto.arrays import Array
from edgesift_proto.errors import RuntimeUnusableError, SampleError
from edgesift_proto.kinds.tensor import NOT_FINITE, TensorInput
from edgesift_proto.v1 import inference_pb2 as pb

_DECODED_BYTES = 16 * limits.MB


class Batch:
    """Is full at `most` samples, or once decoding has gone on `until` that time. It takes one in any case."""

    def __init__(self, version: Version, most: int, until: float) -> None:
        self._version, self._most, self._until = version, most, until
        self._answers: list[pb.Answer] = []
        self._windows: list[Array] = []
        self._bytes = 0
        self.taken = self.answered = 0
        self.full = False

    def take(self, request: pb.ClassifyRequest, response: pb.ClassifyResponse) -> None:
        """Decodes the request's next samples, and gives each an answer in the response, which `run` fills in."""
        start = len(response.answers)
        self._take(request.samples[start : start + max(1, self._most - self.taken)], response)

    def _take(self, samples: list[pb.Sample], response: pb.ClassifyResponse) -> None:
        unpack, add = self._version.input.unpack, response.answers.add
        for sample in samples:
            event_id, key = sample.event_id, sample.key
            answer = add(event_id=event_id, key=key)
            try:
                if len(key) > limits.KEY_CHARACTERS or len(event_id) > limits.KEY_CHARACTERS:
                    raise SampleError(f"a key or an event id has {limits.KEY_CHARACTERS} characters at most")
                windows = unpack(sample)
            except SampleError as error:
                answer.error = str(error)
            except (MemoryError, ImportError):
                raise  # the server's fault
            except Exception as error:  # decoders meet damaged files in ways that they do not document
                answer.error = f"the sample cannot be decoded ({type(error).__name__})"
            else:
                self._answers.append(answer)
                self._windows.append(windows)
                self._bytes += windows.nbytes
            self.taken += 1
            if self.taken >= self._most or self._bytes > _DECODED_BYTES or time.monotonic() > self._until:
                self.full = True
                return

    def run(self) -> None:
        """Raises if the fault is the runtime's, so that the samples are sent again."""
        if self._answers:
            self._run(self._answers, self._windows, suspect=False)

    def _run(self, answers: list[pb.Answer], windows: list[Array] | Array, suspect: bool) -> None:
        try:
            self._version.model.predict(windows, [answer.prediction for answer in answers])
        except MemoryError:
            raise
        except Exception as error:  # the runtime's exceptions share no base class
            if not self._version.check() or "allocate memory" in str(error) or "bad_alloc" in str(error):
                raise RuntimeUnusableError("the runtime fails its self-check, or is out of memory") from error
            if suspect:  # it has failed twice, with the runtime sound before and after
                cause = str(error) if isinstance(error, SampleError) else type(error).__name__
                answers[0].error = f"the model cannot answer this sample: {cause}"
                return
            half = (len(answers) + 1) // 2
            for start in range(0, len(answers), half):
                part = slice(start, start + half)
                self._run(answers[part], windows[part], suspect=len(answers[part]) == 1)
        else:
            self.answered += len(answers)
            self._version.broken = False


class TensorBatch(Batch):
    """Reads its tensors as one array, in a fraction of the time. Any that is not plainly sound is read alone."""

    def __init__(self, version: Version, most: int, until: float) -> None:
        assert isinstance(version.input, TensorInput)
        self._shape, self._size = list(version.input.shape), 4 * math.prod(version.input.shape)
        super().__init__(version, min(most, _DECODED_BYTES // self._size), until)
        self._parts: list[bytes] = []
        self._theirs: list[pb.Answer] = []

    def _take(self, samples: list[pb.Sample], response: pb.ClassifyResponse) -> None:
        shape, size, add, longest = self._shape, self._size, response.answers.add, limits.KEY_CHARACTERS
        taken = self.taken + len(samples)
        for sample in samples:
            tensor, event_id, key = sample.tensor, sample.event_id, sample.key
            if len(data := tensor.data) == size and tensor.shape == shape and len(event_id) + len(key) <= longest:
                self._parts.append(data)
                self._theirs.append(answer := add())
                answer.event_id = event_id
                if key:
                    answer.key = key
            else:
                super()._take([sample], response)
        self.taken = taken
        self.full |= taken >= self._most

    def run(self) -> None:
        super().run()
        answers, values = self._theirs, np.frombuffer(b"".join(self._parts), "<f4").reshape(-1, 1, *self._shape)
        if not np.isfinite(values).all():
            sound = np.isfinite(values).reshape(len(values), -1).all(1)
            for answer in compress(answers, ~sound):
                answer.error = NOT_FINITE
            answers, values = list(compress(answers, sound)), values[sound]
        if answers:
            self._run(answers, values, suspect=False)


def new_batch(version: Version, most: int, until: float) -> Batch:
    return (TensorBatch if isinstance(version.input, TensorInput) else Batch)(version, most, until)
