"""`edgesift run`: the cascade, or the filter alone, over files. Needs none of the extras."""

import dataclasses
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from edgesift import Cascade, Client, Filter, Result, SampleError, Status
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import DataError
from edgesift_tools.media import kind_of, media_files

_ANSWER_SECONDS = 60
_CONNECT_SECONDS = 10


def run(
    bundle: PathLike,
    inputs: Sequence[PathLike],
    *,
    server: str | None = None,
    runtime: str | None = None,
    **security: Any,
) -> Iterator[dict[str, Any]]:
    """The fields of a `Result` for each file, in order. `security` is `Cascade`'s `token`, `ca` and `insecure`.

    With no server, a sample that would be forwarded has the status "candidate".
    """
    with ExitStack() as stack:
        cascade = None
        if server:
            # The files are still there to be run again, so nothing needs to outlive this call.
            outbox = stack.enter_context(tempfile.TemporaryDirectory())
            cascade = stack.enter_context(Cascade(bundle, server, outbox=outbox, runtime=runtime, **security))
        gate = cascade.filter if cascade else Filter(bundle, runtime)
        paths = _files(inputs, gate.manifest.input.kind)
        if server:
            with Client(server, model=gate.manifest.name, **security) as client:
                client.describe(_CONNECT_SECONDS)
        if not gate.certificate.certified:
            print(gate.certificate.sentence(), file=sys.stderr)

        for path in paths:
            key = str(path).encode(errors="backslashreplace").decode()
            try:
                result = cascade.classify(path, key, timeout=_ANSWER_SECONDS) if cascade else _alone(gate, path, key)
            except SampleError as error:
                result = Result(key=key, status=Status.FAILED, error=str(error))
            fields = dataclasses.asdict(result)
            fields["forward"] = result.score is not None and result.score >= gate.threshold
            yield fields | {"status": "candidate" if fields["forward"] and not cascade else str(result.status)}


def _alone(gate: Filter, sample: object, key: str) -> Result:
    score = gate.score(sample)
    return Result(key=key, status=Status.FILTERED, score=score, probability=gate.probability(score))


def _files(inputs: Sequence[PathLike], kind: str) -> list[Path]:
    paths = []
    for each in map(Path, inputs):
        found = [path for path in media_files(each) if kind_of(path) == kind] if each.is_dir() else [each]
        if not found or not each.exists():
            raise DataError(
                f"{each} holds no {kind} files" if each.is_dir() else f"there is no file or folder at {each}"
            )
        paths += found
    return paths
