"""What the words after `edgesift run BUNDLE` mean, for each kind."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import DataError
from edgesift_proto.kinds.base import Input
from edgesift_tools.media import kind_of, media_files
from edgesift_tools.options import Columns

STANDARD_INPUT = Path("-")
_KEY_CHARACTERS = 200
# One word, or else what begins as a path does.
_DATA_NAME = re.compile(r"(\S+|(\.{0,2}|[a-z]:)[/\\].+)\.(csv|tsv|jsonl|ndjson|parquet)", re.IGNORECASE)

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
    for each in inputs:
        if each == "-":
            yield from ((line[:_KEY_CHARACTERS], line) for line in _lines())
        elif not isinstance(each, str) or _DATA_NAME.fullmatch(each):
            yield from _data_files([each], spec)
        else:
            if os.path.isfile(each):  # noqa: PTH113  # `Path` raises for a long text
                advice = "name a file of DATA as ./NAME, or pipe lines to -"
                print(
                    f"{each!r} is scored as a text, and the file of that name is not read; {advice}.", file=sys.stderr
                )
            yield each[:_KEY_CHARACTERS], each


def _rows(inputs: Sequence[PathLike], spec: Input) -> Named:
    numbers = count(1)
    for each in inputs:
        if each == "-":
            yield from (_row(line, next(numbers)) for line in _lines())
        elif str(each).lstrip().startswith("{"):
            yield _row(str(each), next(numbers))
        else:
            yield from _data_files([each], spec)


def _row(text: str, number: int) -> tuple[str, object]:
    try:
        row = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"row {number} is not a JSON object: {error}") from error
    if not isinstance(row, dict):
        raise DataError(f"row {number} is not a JSON object")
    return str(row.get("key", f"row {number}")), row


def _data_files(inputs: Sequence[PathLike], spec: Input) -> Named:
    from edgesift_tools.data.chunks import read_chunks, samples_in

    for each in inputs:
        for chunk in read_chunks(Path(each), spec, Columns()):
            keys = ("" if key is None else str(key) for key in chunk.kept.column(0).to_pylist())
            yield from zip(keys, samples_in(chunk.samples, spec), strict=True)


def _lines() -> Iterator[str]:
    return filter(None, (line.removeprefix("\N{BYTE ORDER MARK}").strip() for line in sys.stdin))


_SAMPLES = {"audio": _media, "image": _media, "text": _texts, "table": _rows}
