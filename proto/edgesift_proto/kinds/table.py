"""Table rows: mappings from column names to cells. A missing column is an error, and an empty cell is a value."""

import math
import zlib
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import msgspec
import numpy as np

from edgesift_proto import limits
from edgesift_proto.arrays import Array
from edgesift_proto.errors import SampleError, suggestion
from edgesift_proto.kinds.base import Features, Input
from edgesift_proto.v1 import inference_pb2 as pb

EMPTY_NUMBERS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "<na>"))
_LARGEST = float(np.finfo(np.float32).max)

Cell = float | str | None


class Column(msgspec.Struct, frozen=True):
    """Numbers, or else categories. Those are listed by `category_hash`, so that a manifest holds no cell's text."""

    name: str
    categories: tuple[int, ...] | None = None


class Bins(Features, frozen=True, tag="bins"):
    """One yes or no for each test: is the value in that column from `low` to `high`?

    A bound of None is open, and a test with neither bound asks whether the cell is empty.
    """

    tests: tuple[tuple[int, float | None, float | None], ...]


class TableInput(Input, frozen=True, dict=True, tag="table"):
    """A window has a value for each column: its number, or its category's place in the list, or NaN if empty.

    An unlisted category takes the place after the last.
    """

    columns: tuple[Column, ...]

    wire_field: ClassVar[str] = "row"

    def decode(self, sample: object) -> list[Cell]:
        if not isinstance(sample, Mapping):
            raise SampleError(f"a table model takes a mapping from column names to cells, not {type(sample).__name__}")
        try:
            cells = [sample[column.name] for column in self.columns]
        except KeyError:
            cells = self._by_loose_names(sample)
        return [
            _number(column.name, cell) if column.categories is None else category(cell)
            for column, cell in zip(self.columns, cells, strict=True)
        ]

    def windows(self, clean: list[Cell]) -> Array:
        values = [
            math.nan if cell is None else cell if places is None else places.get(category_hash(cell), len(places))
            for places, cell in zip(self._places, clean, strict=True)
        ]
        return np.array([values], np.float32)

    def pack(self, clean: list[Cell]) -> pb.Sample:
        """Only the columns that the model reads are sent."""
        message = pb.Sample()
        for column, value in zip(self.columns, clean, strict=True):
            cell = message.row.cells[column.name]
            if isinstance(value, str):
                cell.text = value
            elif value is not None:
                cell.number = value
        return message

    def as_given(self, message: pb.Sample) -> dict[str, Cell]:
        return cells_of(message.row)

    @cached_property
    def _places(self) -> list[dict[int, int] | None]:
        listed = (column.categories for column in self.columns)
        return [None if each is None else {code: place for place, code in enumerate(each)} for each in listed]

    def _by_loose_names(self, row: Mapping[Any, Any]) -> list[Any]:
        loose = {_loose(str(name)): cell for name, cell in row.items()}
        for column in self.columns:
            if _loose(column.name) not in loose:
                hint = suggestion(column.name, (name[:80] for name in list(loose)[:1000])) if loose else "it is empty"
                raise SampleError(f"the row has no column {column.name!r}; {hint}")
        return [loose[_loose(column.name)] for column in self.columns]


def cells_of(row: pb.Row) -> dict[str, Cell]:
    kinds = {name: cell.WhichOneof("value") for name, cell in row.cells.items()}
    return {name: kind and getattr(row.cells[name], kind) for name, kind in kinds.items()}


def _loose(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def category(cell: object) -> str | None:
    """One spelling for a category, whatever its letter case, and whether it came as a number or as text."""
    text = "" if cell is None else str(cell)
    if len(text) > limits.CELL_CHARACTERS:
        raise SampleError(f"a cell has {len(text):,} characters, and the limit is {limits.CELL_CHARACTERS:,}")
    return _spelling(text)


@lru_cache(maxsize=4096)
def _spelling(text: str) -> str | None:
    text = text.strip().casefold().encode(errors="replace").decode()
    if text in ("", "nan", "<na>"):
        return None
    try:
        return f"{float(text):.15g}"
    except ValueError:
        return text


@lru_cache(maxsize=4096, typed=True)
def category_hash(spelling: object) -> int:
    return zlib.crc32(str(spelling).encode())


def _number(name: str, cell: Any) -> float | None:
    try:
        value = float(cell)
    except (TypeError, ValueError, OverflowError):
        if cell is None or str(cell).strip().casefold() in EMPTY_NUMBERS:
            return None
        raise SampleError(f"the column {name!r} holds numbers, not {repr(cell)[:40]}") from None
    if abs(value) > _LARGEST:
        raise SampleError(f"the column {name!r} cannot hold {value:g}")
    return None if math.isnan(value) else value
