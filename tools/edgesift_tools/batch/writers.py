"""Results as a Parquet or a CSV file, which appears whole or not at all."""

import codecs
import os
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from edgesift_proto.errors import EdgesiftError
from edgesift_proto.limits import MB

_GROUP_BYTES = 8 * MB
# What a spreadsheet would run as a formula, or would lose digits of. A plain negative number is neither.
_NOT_SAFE = r"^([\s\pZ]*[-+=@\x{FF0D}\x{FF0B}\x{FF1D}\x{FF20}]|[\t\r\n]|0\d+$|\d{16,}$)"
_NEGATIVE = r"^-\d{1,15}([.,]\d+)?([eE][-+]?\d+)?$"


def check_out(out: Path) -> None:
    if out.suffix.lower() not in _WRITERS:
        raise EdgesiftError(f"--out must end in {' or '.join(_WRITERS)}, and {out} does not")
    if out.exists():
        raise EdgesiftError(f"{out} already exists, and is never overwritten; choose another --out, or remove it")


def write(out: Path, results: Iterator[pa.RecordBatch]) -> None:
    """The draft has a fixed name, so that the run which resumes a killed one replaces it."""
    draft, first = out.with_name(f".{out.name}.draft"), next(results)
    try:
        with draft.open("wb") as file:
            _WRITERS[out.suffix.lower()](file, first.schema, chain([first], results))
            file.flush()
            os.fsync(file.fileno())
        check_out(out)
        draft.rename(out)
    finally:
        draft.unlink(missing_ok=True)


def _parquet(file: BinaryIO, schema: pa.Schema, results: Iterator[pa.RecordBatch]) -> None:
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for first in results:
            group, size = [first], first.nbytes
            while size < _GROUP_BYTES and (rows := next(results, None)) is not None:
                group.append(rows)
                size += rows.nbytes
            writer.write_table(pa.Table.from_batches(group))


def _csv(file: BinaryIO, schema: pa.Schema, results: Iterator[pa.RecordBatch]) -> None:
    file.write(codecs.BOM_UTF8)  # without it, Excel reads the file in the system's old code page
    names = _for_spreadsheets(pa.array(schema.names)).to_pylist()
    for number, rows in enumerate(results):
        cells = pa.record_batch([_for_spreadsheets(column) for column in rows.columns], names=names)
        pa.csv.write_csv(cells, file, pa.csv.WriteOptions(include_header=number == 0))


def _for_spreadsheets(cells: pa.Array) -> pa.Array:
    """Lists, records and bytes become JSON. Text that would not stay text gets an apostrophe."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
        return cells
    if cells.type not in (pa.string(), pa.large_string()):
        encode = msgspec.json.Encoder(enc_hook=str).encode
        cells = pa.array([None if cell is None else encode(cell) for cell in cells.to_pylist()], pa.binary())
    cells = cells.cast(pa.string())
    unsafe = pc.and_not(pc.match_substring_regex(cells, _NOT_SAFE), pc.match_substring_regex(cells, _NEGATIVE))
    return pc.if_else(unsafe, pc.binary_join_element_wise("'", cells, ""), cells)


_WRITERS: dict[str, Callable[[BinaryIO, pa.Schema, Iterator[pa.RecordBatch]], None]] = {
    ".parquet": _parquet,
    ".csv": _csv,
}
