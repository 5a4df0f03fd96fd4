"""Both stages in one process: Arrow rows in, Arrow results out. Local workers and Spark's executors run this."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from edgesift_cloud.model import CloudModel
from edgesift_edge.filter import Filter
from edgesift_proto.bundle import PathLike, read_manifest, verify
from edgesift_proto.errors import EdgesiftError, SampleError
from edgesift_proto.manifests import CloudManifest, DeviceManifest
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_tools.data.chunks import samples_in
from edgesift_tools.portable import Portable
from edgesift_tools.run.recordings import as_recording

RESULTS = pa.schema(
    {
        "status": pa.string(),
        "forward": pa.bool_(),
        "score": pa.float64(),
        "probability": pa.float64(),
        "label": pa.string(),
        "confidence": pa.float64(),
        "unsure": pa.bool_(),
        "start": pa.float64(),
        "end": pa.float64(),
        "error": pa.string(),
    }
)
# The place of a result's sample among those that were given.
_ROW = pa.field("row", pa.int64())

Fields = dict[str, Any]


def opened(bundle: PathLike, events: bool | None) -> tuple[DeviceManifest, Portable["Sifter"]]:
    """Checks the files once, for all the processes that will load them."""
    for half in (CloudManifest, DeviceManifest):
        verify(*read_manifest(bundle, half))
    # The report stays behind: it may show samples.
    return read_manifest(bundle, DeviceManifest)[1], Portable(
        Path(bundle).resolve(), partial(Sifter, events=events), "*/**/*"
    )


def joined(rows: pa.RecordBatch, results: pa.RecordBatch) -> pa.RecordBatch:
    """Each of a `Sifter`'s results, after the columns of the row that it is for."""
    columns = [*rows.take(results[_ROW.name]).columns, *results.select(RESULTS.names).columns]
    return pa.record_batch(columns, schema=pa.schema([*rows.schema, *RESULTS]))


def beside_results(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """The names, with `input_` before any that a result's column has, in whatever letter case."""
    names = list(names)
    ours = {*RESULTS.names, *reserved}
    taken = ours | {name.casefold() for name in names}
    for at, name in enumerate(names):
        if name.casefold() in ours:
            while names[at].casefold() in taken:
                names[at] = f"input_{names[at]}"
            taken.add(names[at].casefold())
    return names


class Sifter:
    """Candidates reach the cloud model one at a time, so that no result depends on how the rows were divided."""

    def __init__(self, bundle: Path, threads: int, events: bool | None) -> None:
        self._gate, self._events = Filter(bundle), events
        self._spec = self._gate.manifest.input
        folder, cloud = read_manifest(bundle, CloudManifest)
        self._model = CloudModel(folder, cloud.model, cloud.targets, threads=threads)

    def __call__(self, samples: pa.RecordBatch) -> pa.RecordBatch:
        """Each row gets one result, or one for each event."""
        results: list[Fields] = []
        for row, sample in enumerate(samples_in(samples, self._spec)):
            first = len(results)
            try:
                for fields in self._results(sample):
                    fields["row"] = row
                    results.append(fields)
            except (MemoryError, ImportError):
                raise  # not the sample's fault
            except Exception as error:  # decoders and runtimes fail in ways that they do not document
                results.append(_failure(error) | {"row": row, "forward": False})
            if len(results) == first:  # a recording in which nothing happens
                results.append({"row": row, "status": "filtered", "forward": False})
        return pa.RecordBatch.from_struct_array(pa.array(results, pa.struct([_ROW, *RESULTS])))

    def _results(self, sample: Any) -> Iterator[Fields]:
        if sample is None:
            raise SampleError("the row has no sample")
        recording = as_recording(sample, self._spec, self._events, None, 1)
        if recording is None:
            clean = self._spec.decode(sample)
            yield self._judged(clean, self._gate.score_decoded(clean))
            return
        for found in recording.played(self._gate.stream(**recording.options)):
            for event in found:
                yield self._answered(self._spec.decode(event.sample), event.score, start=event.start, end=event.end)
        if recording.fault:
            raise recording.fault

    def _judged(self, clean: Any, score: float) -> Fields:
        if score >= self._gate.threshold:
            return self._answered(clean, score)
        return {"status": "filtered", "forward": False, "score": score, "probability": self._gate.probability(score)}

    def _answered(self, clean: Any, score: float, **times: float) -> Fields:
        fields = {"forward": True, "score": score, "probability": self._gate.probability(score), **times}
        answer = pb.Prediction()
        try:
            self._model.predict([self._spec.windows(clean)], [answer])
        except SampleError as error:
            return fields | _failure(SampleError(f"the model cannot answer this sample: {error}"))
        return fields | {
            "status": "answered",
            "label": answer.label,
            "confidence": answer.confidence,
            "unsure": answer.unsure,
        }


def _failure(error: Exception) -> Fields:
    cause = str(error) if isinstance(error, EdgesiftError) else f"{type(error).__name__}: {error}"
    return {"status": "failed", "error": cause.encode(errors="backslashreplace").decode()}
