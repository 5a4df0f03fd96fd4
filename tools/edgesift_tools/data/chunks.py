"""DATA as a stream of chunks, each a fraction of a second's work. No more than one is in memory here."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from edgesift_proto.errors import DataError, SampleError
from edgesift_proto.kinds.base import Input
from edgesift_proto.kinds.table import TableInput
from edgesift_proto.kinds.tensor import TensorInput
from edgesift_proto.limits import MB
from edgesift_tools.data.arrays import load_arrays
from edgesift_tools.data.cells import number_styles, plain_numbers
from edgesift_tools.data.tables import column_named, parquet_pieces, table_pieces
from edgesift_tools.media import kind_of, media_files
from edgesift_tools.options import Columns

# By `wire_field`.
_ROWS = {"media": 256, "text": 4096, "row": 8192, "tensor": 1024}
_BYTES = 16 * MB
# By `wire_field`, the likeliest first. `content` is where Spark's binaryFile source puts a file's bytes.
_USUAL = {"media": ("content", "path"), "text": ("text",), "tensor": ("tensor",)}


@dataclass(frozen=True)
class Chunk:
    """`samples_in` reads `samples`. `kept` has the key, and then the columns that pass through."""

    samples: pa.RecordBatch
    kept: pa.RecordBatch
    # The size and the time of each file that `samples` names.
    versions: tuple[tuple[int, int], ...] = ()


def read_chunks(source: Path, spec: Input, columns: Columns) -> Iterator[Chunk]:
    if not source.exists():
        raise DataError(f"there is no file or folder at {source}")
    if source.suffix.lower() in (".npy", ".npz") and source.is_file():
        chunks = _of_arrays(source, spec, columns)
    elif source.is_dir() or kind_of(source):
        chunks = _of_files(source, spec)
    else:
        chunks = _of_table(source, spec, columns)
    if (first := next(chunks, None)) is None:
        raise DataError(f"{source} holds no {spec.kind} samples")
    return chain([first], chunks)


def sample_columns(spec: Input, names: Sequence[str], asked: str | None, source: object) -> list[str]:
    """For a table, those that the model reads, in its order."""
    if isinstance(spec, TableInput):
        try:
            return spec._by_loose_names({name: name for name in names})
        except SampleError as error:
            raise DataError(str(error).replace("the row", str(source), 1)) from error
    usual = _USUAL[spec.wire_field]
    folded = {name.strip().casefold() for name in names}
    return [column_named(asked or next((name for name in usual if name in folded), usual[-1]), names, source)]


def samples_in(rows: pa.RecordBatch, spec: Input) -> Iterable[object]:
    """As the SDK takes them, and None for an empty cell. `rows` has a table's columns, or else one column."""
    if isinstance(spec, TableInput):
        return list(rows.to_pylist())
    if isinstance(spec, TensorInput):
        return _tensors(rows.column(0), spec.shape)
    cells = (cell.as_py() for cell in rows.column(0))
    return map(_file, cells) if spec.wire_field == "media" else cells


def _tensors(cells: pa.Array, shape: tuple[int, ...]) -> Iterable[object]:
    """A flat list gets the shape. Where all are whole and of one size, no value becomes a Python object."""
    values, sizes = cells, [len(cells)]
    while isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray) and not values.null_count:
        if len(lengths := values.value_lengths().unique()) != 1:
            break
        values, sizes = values.flatten(), [*sizes, lengths[0].as_py()]
    is_regular = len(sizes) > 1 and pa.types.is_primitive(values.type)
    tensors = values.to_numpy(zero_copy_only=False).reshape(sizes) if is_regular else cells.to_pylist()
    return (np.reshape(each, shape) if _is_flat(each, math.prod(shape)) else each for each in tensors)


def _is_flat(cell: object, size: int) -> bool:
    return isinstance(cell, list | np.ndarray) and len(cell) == size and not isinstance(cell[0], list | np.ndarray)


def _file(cell: object) -> object:
    """A path for a name or a `file:` URI, which is how Spark spells local files. Encoded bytes stay as they are."""
    if not isinstance(cell, str):
        return cell
    return Path(unquote(cell.removeprefix("file:"), errors="surrogateescape") if cell.startswith("file:/") else cell)


def _of_files(source: Path, spec: Input) -> Iterator[Chunk]:
    source = source.absolute()
    folder, found = (source, media_files(source)) if source.is_dir() else (source.parent, iter([source]))
    paths = (path for path in found if kind_of(path) == spec.kind)
    while some := list(islice(paths, _ROWS["media"])):
        keys = [path.relative_to(folder).as_posix().encode(errors="backslashreplace").decode() for path in some]
        yield from _by_size(some, pa.record_batch({"key": keys}))


def _by_size(paths: list[Path | None] | list[Path], kept: pa.RecordBatch) -> Iterator[Chunk]:
    """Large files go a few at a time. They are named by URI, which can hold a name that is not UTF-8."""
    versions = tuple(map(_version, paths))
    samples = pa.record_batch({"path": pa.array([path and path.as_uri() for path in paths], pa.string())})
    start = size = 0
    for end, (file_size, _) in enumerate(versions, 1):
        size += file_size
        if size >= _BYTES or end == len(paths):
            yield Chunk(samples[start:end], kept[start:end], versions[start:end])
            start, size = end, 0


def _version(path: Path | None) -> tuple[int, int]:
    try:
        facts = os.stat(path or "")  # noqa: PTH116
    except (OSError, ValueError):
        return 0, 0  # its row will say why
    return facts.st_size, facts.st_mtime_ns


def _of_arrays(source: Path, spec: Input, columns: Columns) -> Iterator[Chunk]:
    if spec.kind != "tensor":
        raise DataError(f"{source} holds tensor samples, where {spec.kind} samples are needed")
    samples, known = load_arrays(source)
    step = min(_ROWS["tensor"], max(1, _BYTES // samples[0].nbytes))
    for start in range(0, len(samples), step):
        some = samples[start : start + step]
        keys = [f"{source.name}[{start + at}]" for at in range(len(some))]
        rows = pa.record_batch({"key": keys} | {name: each[start : start + step] for name, each in known.items()})
        nested = pa.array(some.astype("float32").ravel())
        for length in some.shape[:0:-1]:
            nested = pa.FixedSizeListArray.from_arrays(nested, length)
        yield Chunk(pa.record_batch({"tensor": nested}), _kept(rows, keys, columns, source))


def _of_table(source: Path, spec: Input, columns: Columns) -> Iterator[Chunk]:
    done, styles = 0, None
    for rows in _pieces(source, spec):
        names = sample_columns(spec, rows.schema.names, columns.path or columns.text, source)
        samples, cells = rows.select(names), rows[names[0]]
        numbers = range(done + 1, (done := done + len(rows)) + 1)
        if spec.wire_field == "media" and _is_text(cells.type):
            files = [name and name.replace("\\", "/") for name in cells.to_pylist()]
            folder = source.absolute().parent
            yield from _by_size(
                [folder / name if name else None for name in files], _kept(rows, files, columns, source)
            )
            continue
        if isinstance(spec, TableInput):
            styles = _number_styles(source, spec, samples) if styles is None else styles
            samples = pa.record_batch({name: _plain(samples[name], styles.get(name)) for name in names})
        elif spec.kind != "text":  # bytes and arrays are not copied into the results
            rows = rows.drop_columns(names)
        yield Chunk(samples, _kept(rows, [f"row {number}" for number in numbers], columns, source))


def _pieces(source: Path, spec: Input) -> Iterator[pa.RecordBatch]:
    rows = _ROWS[spec.wire_field]
    if source.suffix.lower() == ".parquet":
        return parquet_pieces(source, rows)
    return (pa.record_batch(piece).replace_schema_metadata() for piece in table_pieces(source, rows))


def _number_styles(source: Path, spec: TableInput, samples: pa.RecordBatch) -> dict[str, int]:
    """For the model's columns of numbers that the file holds as text."""
    paired = zip(spec.columns, samples.schema, strict=True)
    names = [field.name for column, field in paired if column.categories is None and _is_text(field.type)]
    return number_styles(rows.select(names).to_pandas() for rows in _pieces(source, spec)) if names else {}


def _plain(cells: pa.Array, style: int | None) -> pa.Array:
    if style is None:
        return cells
    distinct = cells.cast(pa.string()).dictionary_encode()
    texts: pd.Series = distinct.dictionary.to_pandas()
    return pa.array(plain_numbers(texts, style).fillna(texts)).take(distinct.indices)


def _is_text(cell_type: pa.DataType) -> bool:
    return getattr(cell_type, "value_type", cell_type) in (pa.string(), pa.large_string())


def _kept(rows: pa.RecordBatch, keys: list[str], columns: Columns, source: Path) -> pa.RecordBatch:
    """`keys` serve where the rows have none of their own."""
    names = rows.schema.names
    own = next((name for name in names if name.strip().casefold() == "key"), None)
    key = column_named(columns.key, names, source) if columns.key else own
    keep, drop = ({column_named(name, names, source) for name in asked} for asked in (columns.keep, columns.drop))
    passed = [name for name in names if name in (keep or names) and name not in drop and not name == key == own]
    cells = [rows[key] if key else pa.array(keys, pa.string()), *rows.select(passed).columns]
    return pa.record_batch(cells, names=["key", *passed])
