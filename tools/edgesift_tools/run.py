"""`edgesift run`: the cascade, or the filter alone. Only files of texts, rows or tensors need an extra."""

import dataclasses
import json
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from edgesift import Cascade, Client, Filter, Result, SampleError, Status
from edgesift_proto.bundle import PathLike, read_manifest
from edgesift_proto.errors import DataError
from edgesift_proto.manifests import DeviceManifest
from edgesift_tools.media import kind_of, media_files

_ANSWER_SECONDS = 60
_CONNECT_SECONDS = 10
_KEY_CHARACTERS = 200

Named = Iterable[tuple[str, object]]


def run(
    bundle: PathLike,
    inputs: Sequence[PathLike],
    *,
    server: str | None = None,
    runtime: str | None = None,
    **security: Any,
) -> Iterator[dict[str, Any]]:
    """The fields of a `Result` for each sample, in order. `security` is `Cascade`'s `token`, `ca` and `insecure`.

    With no server, a sample that would be forwarded has the status "candidate".
    """
    _, manifest = read_manifest(bundle, DeviceManifest)
    samples = _SAMPLES.get(manifest.input.kind, _data_files)(inputs, manifest.input.kind)
    with ExitStack() as stack:
        cascade = None
        if server:
            with Client(server, model=manifest.name, **security) as client:
                client.describe(_CONNECT_SECONDS)
            # The files are still there to be run again, so nothing needs to outlive this call.
            outbox = stack.enter_context(tempfile.TemporaryDirectory())
            cascade = stack.enter_context(Cascade(bundle, server, outbox=outbox, runtime=runtime, **security))
        gate = cascade.filter if cascade else Filter(bundle, runtime)
        if not gate.certificate.certified:
            print(gate.certificate.sentence(), file=sys.stderr)

        for name, sample in samples:
            key = name.encode(errors="backslashreplace").decode()
            try:
                result = (
                    cascade.classify(sample, key, timeout=_ANSWER_SECONDS) if cascade else _alone(gate, sample, key)
                )
            except SampleError as error:
                result = Result(key=key, status=Status.FAILED, error=str(error))
            fields = dataclasses.asdict(result)
            fields["forward"] = result.score is not None and result.score >= gate.threshold
            yield fields | {"status": "candidate" if fields["forward"] and not cascade else str(result.status)}


def _alone(gate: Filter, sample: object, key: str) -> Result:
    score = gate.score(sample)
    return Result(key=key, status=Status.FILTERED, score=score, probability=gate.probability(score))


def _media(inputs: Sequence[PathLike], kind: str) -> Named:
    paths = []
    for each in map(Path, inputs):
        found = [path for path in media_files(each) if kind_of(path) == kind] if each.is_dir() else [each]
        if not found or not each.exists():
            raise DataError(
                f"{each} holds no {kind} files" if each.is_dir() else f"there is no file or folder at {each}"
            )
        paths += found
    return [(str(path), path) for path in paths]


def _texts(inputs: Sequence[PathLike], kind: str) -> Named:
    """Its spelling alone, never the file system, makes an input the name of a file."""
    for each in _with_standard_input(inputs):
        from_file = re.fullmatch(r"\S+\.(csv|tsv|jsonl|ndjson|parquet)", each, re.IGNORECASE) and each in map(
            str, inputs
        )
        yield from _data_files([each], kind) if from_file else [(each[:_KEY_CHARACTERS], each)]


def _rows(inputs: Sequence[PathLike], kind: str) -> Named:
    for number, each in enumerate(_with_standard_input(inputs), 1):
        if not each.lstrip().startswith("{"):
            yield from _data_files([each], kind)
            continue
        try:
            row = json.loads(each)
        except (ValueError, RecursionError) as error:
            raise DataError(f"row {number} is not a JSON object: {error}") from error
        yield str(row.get("key", f"row {number}")), row


def _data_files(inputs: Sequence[PathLike], kind: str) -> Named:
    from edgesift_tools.data.sources import read_data

    for each in inputs:
        data = read_data(each, kind=kind)
        yield from zip(data.rows.key, data, strict=True)


def _with_standard_input(inputs: Sequence[PathLike]) -> Iterator[str]:
    for each in map(str, inputs):
        yield from filter(None, map(str.strip, sys.stdin)) if each == "-" else [each]


_SAMPLES = {"audio": _media, "image": _media, "text": _texts, "table": _rows}
