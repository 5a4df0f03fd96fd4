"""CSV, TSV, JSON Lines and Parquet files, as people really save them, read into columns of text."""

import csv
import io
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from edgesift_proto.arrays import Array
from edgesift_proto.errors import DataError, suggestion
from edgesift_proto.limits import MB

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS = 1 << 17
_HEAD_ROWS = 200
_ROWS_AT_ONCE = 1 << 17
_BYTES_AT_ONCE = 16 * MB


def read_table(path: Path) -> pd.DataFrame:
    """Every cell is stripped text, and an empty cell is "". Empty rows and nameless empty columns are left out."""
    return pd.concat(table_pieces(path, _ROWS_AT_ONCE), ignore_index=True)


def table_pieces(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    """`read_table` in bounded memory: no more than `rows` at a time, all with the same columns."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise DataError(f"{path} is not a folder, or a file that ends in {', '.join(_READERS)}")
    found = False
    with _reading(path):
        for piece in reader(path, rows):
            if not (piece := _cleaned(piece, path)).empty:
                found = True
                yield piece
    if not found:
        raise DataError(f"{path} has no rows")


def parquet_pieces(path: Path, rows: int) -> Iterator[pa.RecordBatch]:
    """The file as it is, with its types. Rows that hold whole photos or clips come fewer at a time."""
    with _reading(path), pq.ParquetFile(path, buffer_size=MB, pre_buffer=False) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        widest = max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=0)
        yield from file.iter_batches(min(rows, 1 + _BYTES_AT_ONCE // (1 + widest)), use_threads=False)


def column_named(asked: str, names: Iterable[str], source: object) -> str:
    """A column's own spelling."""
    spelled = {name.strip().casefold(): name for name in names}
    if asked.strip().casefold() not in spelled:
        raise DataError(f"{source} has no column {asked!r}; {suggestion(asked, spelled.values())}")
    return spelled[asked.strip().casefold()]


def read_text(path: Path) -> str:
    with _opened(path) as file:
        return file.read()


def _opened(path: Path, errors: str = "strict") -> TextIO:
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors=errors, newline="")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        with _opened(path, "replace") as file:
            line = next((at for at, line in enumerate(file, 1) if "\N{REPLACEMENT CHARACTER}" in line), 1)
        raise DataError(f"line {line} of {path} is not UTF-8; save the file as 'CSV UTF-8'") from error
    except (OSError, ValueError, TypeError, csv.Error, RecursionError, pd.errors.ParserWarning) as error:
        raise DataError(f"cannot read {path}: {' '.join(str(error).split())}") from error


def _cleaned(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    names = [str(name).strip() for name in table.columns]
    twice = [name for name, count in Counter(name.casefold() for name in names if name).items() if count > 1]
    if twice:
        raise DataError(f"{path} has two columns named {twice[0]!r}")
    columns = (table.iloc[:, at].astype("string").fillna("").str.strip() for at in range(len(names)))
    table = pd.DataFrame({name: column for name, column in zip(names, columns, strict=True) if name})
    repeats_header = np.logical_and.reduce([table[name] == name for name in table]) & (table.shape[1] > 1)
    return table[(table != "").any(axis=1) & ~repeats_header].reset_index(drop=True)


def _read_delimited(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    with _opened(path) as file:
        head = file.read(_HEAD_CHARACTERS)
    _, separator, skipped, header = max(_layout(head, each) for each in _SEPARATORS)
    with _opened(path) as file:
        for _ in range(skipped):
            file.readline()
        # One spare column takes the separator that some programs put at the end of each line.
        names = range(len(header) + 1)
        pieces = pd.read_csv(
            file, sep=separator, names=names, index_col=False, dtype="string", na_filter=False, chunksize=rows
        )
        while True:
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                if (table := next(pieces, None)) is None:
                    return
            spare = table.pop(len(header)).fillna("").str.strip()
            if (spare != "").any():
                row = table.iloc[int((spare != "").argmax())]
                raise ValueError(
                    f"the row that starts {row.iloc[0][:40]!r} has more cells than the header; are quotes missing?"
                )
            yield table.set_axis(header, axis=1)


def _layout(head: str, separator: str) -> tuple[tuple[float, int, bool], str, int, list[str]]:
    """How well a separator fits, the number of lines up to the header's end, and the header.

    The header is the first row that is about as full as a usual one, so titles above it are passed over.
    """
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator)
    rows = [(row, reader.line_num) for row in islice(reader, _HEAD_ROWS) if any(map(str.strip, row))]
    if not rows:
        return (0, 0, False), separator, 0, []
    filled = [sum(bool(cell.strip()) for cell in row) for row, _ in rows]
    usual = int(np.percentile(filled, 75, method="higher"))
    first = next(at for at, count in enumerate(filled) if count >= usual - (usual > 2) or _is_lone_header(rows[at][0]))
    header, lines = rows[first]
    body = [row for row, _ in rows[first + 1 :]]
    even = sum(len(row) - (not row[-1] and len(row) > len(header)) == len(header) for row in body) / max(1, len(body))
    fit = even * (len(header) > 1 or _is_lone_header(header)) - first / len(rows) / 2
    return (round(fit, 1), len(header), separator == ","), separator, lines, header


def _is_lone_header(row: list[str]) -> bool:
    return len(row) == 1 and row[0].strip().casefold() in ("path", "text")


def _read_json_lines(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    """Any line may bring a new column, so the file is read twice."""
    names = list({name: None for record in _records(path) for name in record})
    records = _records(path)
    while piece := list(islice(records, rows)):
        yield pd.DataFrame(piece, columns=names)


def _records(path: Path) -> Iterator[dict[str, Any]]:
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode
    with _opened(path) as file:
        for number, line in enumerate(file, 1):
            try:
                record = decode(line) if line.strip() else {}
            except json.JSONDecodeError as error:
                raise ValueError(f"line {number} is not JSON: {error.msg}") from error
            if not isinstance(record, dict):
                raise ValueError(f"line {number} is not a JSON object")
            if dict in (types := set(map(type, record.values()))) or list in types:
                nested = ((name, cell) for name, cell in json.loads(line).items() if isinstance(cell, dict | list))
                record |= {name: json.dumps(cell, ensure_ascii=False) for name, cell in nested}
            yield record


def _read_parquet(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    return (piece.to_pandas(types_mapper=pd.ArrowDtype) for piece in parquet_pieces(path, rows))


_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), _read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), _read_json_lines),
    ".parquet": _read_parquet,
}


def time_order(cells: pd.Series) -> Array:
    """Numbers that sort as the times do. Where day and month could be either way round, that is an error."""
    if (cells == "").any():
        raise DataError(f"{int((cells == '').sum())} rows have no time, so they cannot be put in order")
    for numbers in (pd.to_numeric(cells, errors="coerce"), pd.to_numeric(cells.str.replace(",", "."), errors="coerce")):
        if numbers.notna().all():
            return np.asarray(numbers, float)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        readings = [pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")]
        if readings[0].isna().any():
            readings = [pd.to_datetime(cells, dayfirst=first, utc=True, errors="coerce") for first in (False, True)]
    whole = [np.asarray(reading.rank(method="dense"), float) for reading in readings if reading.notna().all()]
    if not whole:
        odd = cells[min(readings, key=lambda reading: reading.isna().sum()).isna()].iloc[0]
        raise DataError(f"cannot read the time {odd!r} as the others are read; write times as 2031-12-25 14:30")
    if not np.array_equal(whole[0], whole[-1]):
        odd = cells[readings[0] != readings[1]].iloc[0]
        raise DataError(f"the time {odd!r} could have the day or the month first; write times as 2031-12-25 14:30")
    return whole[0]
