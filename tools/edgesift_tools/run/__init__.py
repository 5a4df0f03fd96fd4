"""`edgesift run`: the cascade, or the filter alone. Only videos, and files of texts, rows or tensors need an extra."""

import dataclasses
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from edgesift import Cascade, Client, Filter, Result, SampleError, Status
from edgesift_proto.bundle import PathLike, read_manifest
from edgesift_proto.errors import DataError
from edgesift_proto.manifests import DeviceManifest
from edgesift_tools.run.inputs import named_samples
from edgesift_tools.run.recordings import Recording, as_recording

_ANSWER_SECONDS = 60
_CONNECT_SECONDS = 10


def run(
    bundle: PathLike,
    inputs: Sequence[PathLike],
    *,
    server: str | None = None,
    runtime: str | None = None,
    events: bool | None = None,
    sample_rate: int | None = None,
    channels: int = 1,
    **security: Any,
) -> Iterator[dict[str, Any]]:
    """The fields of a `Result` for each sample, and for each event of a recording or video, in order.

    `events` says whether audio files are cut into events; by default the long ones are. `sample_rate` and `channels`
    describe PCM on standard input. `security` is `Cascade`'s `token`, `ca`, `cert` and `insecure`. With no server,
    what would be forwarded has the status "candidate".
    """
    _, manifest = read_manifest(bundle, DeviceManifest)
    samples = named_samples(inputs, manifest.input.kind)
    with ExitStack() as stack:
        runner: _Alone | _Connected
        if server:
            with Client(server, model=manifest.name, **security) as client:
                client.describe(_CONNECT_SECONDS)
            # Files can be run again, so only what was heard live needs an outbox that outlives this call.
            outbox = None if sample_rate and "-" in inputs else stack.enter_context(tempfile.TemporaryDirectory())
            cascade = stack.enter_context(Cascade(bundle, server, outbox=outbox, runtime=runtime, **security))
            runner, gate = _Connected(cascade), cascade.filter
        else:
            gate = Filter(bundle, runtime)
            runner = _Alone(gate)
        if not gate.certificate.certified:
            print(gate.certificate.sentence(), file=sys.stderr)

        def results(sample: object, key: str) -> Iterator[Result]:
            try:
                recording = as_recording(sample, manifest.input, events, sample_rate, channels)
                yield from runner.events(recording, key) if recording else [runner.classify(sample, key)]
                if recording and recording.fault:
                    raise recording.fault
            except (SampleError, DataError) as error:
                yield Result(key=key, status=Status.FAILED, error=str(error))

        for name, sample in samples:
            for result in results(sample, name.encode(errors="backslashreplace").decode()):
                fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
                fields["forward"] = result.score is not None and result.score >= gate.threshold
                yield fields | {"status": "candidate" if fields["forward"] and not server else str(result.status)}


class _Alone:
    def __init__(self, gate: Filter) -> None:
        self._gate = gate

    def classify(self, sample: object, key: str) -> Result:
        return self._result(key, self._gate.score(sample))

    def events(self, recording: Recording, key: str) -> Iterator[Result]:
        stream = self._gate.stream(**recording.options)
        for found in recording.played(stream):
            yield from (self._result(key, event.score, start=event.start, end=event.end) for event in found)

    def _result(self, key: str, score: float, **times: Any) -> Result:
        return Result(key=key, status=Status.FILTERED, score=score, probability=self._gate.probability(score), **times)


class _Connected:
    def __init__(self, cascade: Cascade) -> None:
        self._cascade = cascade

    def classify(self, sample: object, key: str) -> Result:
        return self._cascade.classify(sample, key, timeout=_ANSWER_SECONDS)

    def events(self, recording: Recording, key: str) -> Iterator[Result]:
        """Answers come out as they arrive, and what is still unanswered at the end comes out as `queued`."""
        stream = self._cascade.stream(key=key, **recording.options)
        queued: dict[str | None, Result] = {}

        def settled(submitted: list[Result]) -> Iterator[Result]:
            queued.update((each.event_id, each) for each in submitted if each.status is Status.QUEUED)
            yield from (each for each in submitted if each.status is Status.FAILED)
            for answer in self._cascade.collect():
                queued.pop(answer.event_id, None)
                yield answer

        for submitted in recording.played(stream):
            yield from settled(submitted)
        waiting = None
        while waiting != (waiting := self._cascade.stats().waiting):  # for as long as it makes progress
            self._cascade.flush(_ANSWER_SECONDS)
            yield from settled([])
        yield from queued.values()
