"""What the words after `edgesift run BUNDLE` mean, for each kind."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import DataError
from edgesift_proto.kinds.base import Input
from edgesift_tools.media import kind_of, media_files
from edgesift_tools.options import Columns

STANDARD_INPUT = Path("-")
_KEY_CHARACTERS = 200

Named = Iterable[tuple[str, object]]


def named_samples(inputs: Sequence[PathLike], spec: Input) -> Named:
    return _SAMPLES.get(spec.kind, _data_files)(inputs, spec)


def _media(inputs: Sequence[PathLike], spec: Input) -> Named:
    kind, paths = spec.kind, []
    for each in map(Path, inputs):
        found = [path for path in media_files(each) if kind_of(path) == kind] if each.is_dir() else [each]
        if not found or not (each.exists() or (each == STANDARD_INPUT and kind == "audio")):
            raise DataError(
                f"{each} holds no {kind} files" if each.is_dir() else f"there is no file or folder at {each}"
            )
        paths += found
    return [(str(path), path) for path in paths]


def _texts(inputs: Sequence[PathLike], spec: Input) -> Named:
    """Its spelling alone, never the file system, makes an input the name of a file."""
    for each in _with_standard_input(inputs):
        from_file = re.fullmatch(r"\S+\.(csv|tsv|jsonl|ndjson|parquet)", each, re.IGNORECASE) and each in map(
            str, inputs
        )
        yield from _data_files([each], spec) if from_file else [(each[:_KEY_CHARACTERS], each)]


def _rows(inputs: Sequence[PathLike], spec: Input) -> Named:
    for number, each in enumerate(_with_standard_input(inputs), 1):
        if not each.lstrip().startswith("{"):
            yield from _data_files([each], spec)
            continue
        try:
            row = json.loads(each)
        except (ValueError, RecursionError) as error:
            raise DataError(f"row {number} is not a JSON object: {error}") from error
        yield str(row.get("key", f"row {number}")), row


def _data_files(inputs: Sequence[PathLike], spec: Input) -> Named:
    from edgesift_tools.data.chunks import read_chunks, samples_in

    for each in inputs:
        for chunk in read_chunks(Path(each), spec, Columns()):
            keys = ("" if key is None else str(key) for key in chunk.kept.column(0).to_pylist())
            yield from zip(keys, samples_in(chunk.samples, spec), strict=True)


def _with_standard_input(inputs: Sequence[PathLike]) -> Iterator[str]:
    for each in map(str, inputs):
        yield from filter(None, map(str.strip, sys.stdin)) if each == "-" else [each]


_SAMPLES = {"audio": _media, "image": _media, "text": _texts, "table": _rows}
