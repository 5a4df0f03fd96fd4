"""Samples that run together, and fail alone."""

import math
import time

import numpy as np

from edgesift_cloud.version import Version
from edgesift_proto import limits
from edgesift_proto.arrays import Array
from edgesift_proto.errors import RuntimeUnusableError, SampleError
from edgesift_proto.kinds.tensor import TensorInput
from edgesift_proto.v1 import inference_pb2 as pb

_DECODED_BYTES = 16 * limits.MB
_WORTH_JOINING = 4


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
        samples = request.samples[start : start + max(1, self._most - self.taken)]
        if not (len(samples) >= _WORTH_JOINING and self._take_joined(samples, response)):
            self._take_each(samples, response)

    def _take_joined(self, samples: list[pb.Sample], response: pb.ClassifyResponse) -> bool:
        """Sound tensors are read as one array, in half the time. With any other sample among them, none is taken."""
        spec = self._version.input
        if not isinstance(spec, TensorInput):
            return False
        shape, size = list(spec.shape), 4 * math.prod(spec.shape)
        parts = [tensor.data for sample in samples if (tensor := sample.tensor).shape == shape]
        event_ids, keys = [sample.event_id for sample in samples], [sample.key for sample in samples]
        if list(map(len, parts)) != [size] * len(samples) or max(map(len, event_ids + keys)) > limits.KEY_CHARACTERS:
            return False
        values = np.frombuffer(b"".join(parts), "<f4")
        if not np.isfinite(values).all():
            return False
        add = response.answers.add
        self._answers += [add(event_id=event_id, key=key) for event_id, key in zip(event_ids, keys, strict=True)]
        self._windows.extend(values.reshape(len(samples), 1, *shape))
        self._bytes += values.nbytes
        self.taken += len(samples)
        self.full = self.taken >= self._most or self._bytes > _DECODED_BYTES
        return True

    def _take_each(self, samples: list[pb.Sample], response: pb.ClassifyResponse) -> None:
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

    def _run(self, answers: list[pb.Answer], windows: list[Array], suspect: bool) -> None:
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
