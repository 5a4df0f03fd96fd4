"""`edgesift run`: the cascade, or the filter alone. Only videos, and files of texts, rows or tensors need an extra."""

import dataclasses
import math
import sys
import tempfile
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from types import SimpleNamespace
from typing import Any

from edgesift import Cascade, Client, Filter, Result, SampleError, Status
from edgesift_edge.streams.base import Event
from edgesift_proto.bundle import PathLike, read_manifest
from edgesift_proto.errors import DataError
from edgesift_proto.limits import MESSAGE_BYTES
from edgesift_proto.manifests import DeviceManifest
from edgesift_tools.run.inputs import named_samples
from edgesift_tools.run.recordings import as_recording

_ANSWER_SECONDS = 60
_CONNECT_SECONDS = 10
# How many candidates may be unanswered while files are still being read.
_AHEAD = 256
_FIELDS = [field.name for field in dataclasses.fields(Result)]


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
    samples = named_samples(inputs, manifest.input)
    is_piped = "-" in inputs
    is_live = is_piped and bool(sample_rate)
    with ExitStack() as stack:
        if server:
            with Client(server, model=manifest.name, **security) as client:
                client.describe(_CONNECT_SECONDS)
            options = {"runtime": runtime, **security}
            if not is_live:  # files can be run again, so their outbox need not outlive this call
                options["outbox"] = stack.enter_context(tempfile.TemporaryDirectory())
                options |= {"outbox_bytes": 2 * _AHEAD * MESSAGE_BYTES, "durable": False}
            cascade = stack.enter_context(Cascade(bundle, server, **options))
        gate = cascade.filter if server else Filter(bundle, runtime)
        sifter = cascade if server else _Alone(gate)
        if not gate.certificate.certified:
            print(gate.certificate.sentence(), file=sys.stderr)

        def submitted(sample: object, key: str) -> Iterator[list[Result]]:
            try:
                recording = as_recording(sample, manifest.input, events, sample_rate, channels)
                if recording is None:
                    yield [sifter.submit(sample, key)]
                    return
                yield from recording.played(sifter.stream(key=key, **recording.options))
                if recording.fault:
                    raise recording.fault
            except (SampleError, DataError) as error:
                yield [Result(key=key, status=Status.FAILED, error=str(error))]

        keyed = ((sample, name.encode(errors="backslashreplace").decode()) for name, sample in samples)
        steps = chain.from_iterable(submitted(*each) for each in keyed)
        # A microphone cannot wait for the network, and whoever writes a line may wait for its answer.
        ahead = math.inf if is_live else 0 if is_piped else _AHEAD
        for result in _answered(cascade, steps, ahead) if server else chain.from_iterable(steps):
            fields = {name: getattr(result, name) for name in _FIELDS}
            fields["forward"] = result.score is not None and result.score >= gate.threshold
            fields["status"] = "candidate" if fields["forward"] and not server else str(result.status)
            yield fields


def _answered(cascade: Cascade, steps: Iterable[list[Result]], ahead: float) -> Iterator[Result]:
    """The results in their order, each `queued` one replaced by its answer. Up to `ahead` answers are awaited at once,
    so that a round trip holds nothing up. What the server leaves unanswered comes out as `queued`.
    """
    held: OrderedDict[object, Result] = OrderedDict()

    def released(*, everything: bool) -> Iterator[Result]:
        waiting = None
        while everything and waiting != (waiting := cascade.stats().waiting):  # for as long as it makes progress
            cascade.flush(_ANSWER_SECONDS)
        stats = cascade.stats()
        if everything or stats.uncollected:
            held.update((answer.event_id, answer) for answer in cascade.collect())
        while held and (everything or next(iter(held.values())).status is not Status.QUEUED):
            _, result = held.popitem(last=False)
            yield dataclasses.replace(result, error=stats.last_error) if result.status is Status.QUEUED else result

    try:
        for results in steps:
            held.update((result.event_id or object(), result) for result in results)
            has_queued = any(result.status is Status.QUEUED for result in results)
            yield from released(everything=has_queued and cascade.stats().waiting >= ahead)
    except DataError:  # an input that cannot be read takes no earlier result with it
        yield from released(everything=True)
        raise
    yield from released(everything=True)


class _Alone:
    """What `run` needs of a `Cascade`, with no server behind it."""

    def __init__(self, gate: Filter) -> None:
        self._gate = gate

    def submit(self, sample: object, key: str) -> Result:
        return self._result(key, self._gate.score(sample))

    def stream(self, *, key: str, **options: Any) -> SimpleNamespace:
        def results(events: list[Event]) -> list[Result]:
            return [self._result(key, event.score, start=event.start, end=event.end) for event in events]

        stream = self._gate.stream(**options)
        return SimpleNamespace(feed=lambda *chunk: results(stream.feed(*chunk)), reset=lambda: results(stream.reset()))

    def _result(self, key: str, score: float, **times: Any) -> Result:
        return Result(key=key, status=Status.FILTERED, score=score, probability=self._gate.probability(score), **times)
