"""CSV, TSV, JSON Lines and Parquet files, as people really save them, read into columns of text."""

import csv
import io
import json
import re
import warnings
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from edgesift_proto.arrays import Array
from edgesift_proto.errors import DataError

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS = 1 << 17
_HEAD_ROWS = 200


def read_table(path: Path) -> pd.DataFrame:
    """Every cell is stripped text, and an empty cell is "". Empty rows and nameless empty columns are left out."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise DataError(f"{path} is not a folder, or a file that ends in {', '.join(_READERS)}")
    try:
        table = reader(path)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"line {line} of {path} is not UTF-8; save the file as 'CSV UTF-8'") from error
    except (OSError, ValueError, TypeError, csv.Error, RecursionError, pd.errors.ParserWarning) as error:
        raise DataError(f"cannot read {path}: {' '.join(str(error).split())}") from error

    names = [str(name).strip() for name in table.columns]
    twice = [name for name, count in Counter(name.casefold() for name in names if name).items() if count > 1]
    if twice:
        raise DataError(f"{path} has two columns named {twice[0]!r}")
    columns = (table.iloc[:, at].astype("string").fillna("").str.strip() for at in range(len(names)))
    table = pd.DataFrame({name: column for name, column in zip(names, columns, strict=True) if name})
    repeats_header = np.logical_and.reduce([table[name] == name for name in table]) & (table.shape[1] > 1)
    table = table[(table != "").any(axis=1) & ~repeats_header]
    if table.empty:
        raise DataError(f"{path} has no rows")
    return table.reset_index(drop=True)


def read_text(path: Path) -> str:
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content))


def _read_delimited(path: Path) -> pd.DataFrame:
    text = read_text(path)
    _, separator, skipped, header = max(_layout(text[:_HEAD_CHARACTERS], each) for each in _SEPARATORS)
    source = io.StringIO(text, newline="")
    del text
    for _ in range(skipped):
        source.readline()
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        # One spare column takes the separator that some programs put at the end of each line.
        table = pd.read_csv(
            source, sep=separator, names=range(len(header) + 1), index_col=False, dtype="string", na_filter=False
        )
    spare = table.pop(len(header)).fillna("").str.strip()
    if (spare != "").any():
        row = table.iloc[int((spare != "").argmax())]
        raise ValueError(
            f"the row that starts {row.iloc[0][:40]!r} has more cells than the header; are quotes missing?"
        )
    return table.set_axis(header, axis=1)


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


def _read_json_lines(path: Path) -> pd.DataFrame:
    records = []
    for number, line in enumerate(re.split("\r\n|\r|\n", read_text(path)), 1):
        try:
            record = json.loads(line, parse_int=str, parse_float=str) if line.strip() else {}
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not JSON: {error.msg}") from error
        if not isinstance(record, dict):
            raise ValueError(f"line {number} is not a JSON object")
        records.append(record)
    return pd.DataFrame(records)


def _read_parquet(path: Path) -> pd.DataFrame:
    return pd.read_parquet(path, dtype_backend="pyarrow")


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
