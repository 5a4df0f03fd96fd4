"""A table's feature columns, typed as numbers or categories, and read back a row at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, overload

import numpy as np
import pandas as pd

from edgesift_proto.arrays import Array
from edgesift_proto.errors import DataError
from edgesift_proto.kinds.table import EMPTY_NUMBERS, Cell
from edgesift_tools.progress import say

# The mark between thousands, and the decimal mark.
_STYLES = ((",", "."), (".", ","))
_MOSTLY = 0.9
_PARTLY = 0.2
_MARKED_KEPT = 100


class Cells(Sequence[dict[str, Cell]]):
    """`values` has a number or a category's code for each cell, and NaN for an empty one."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.names: list[str] = list(table.columns)
        self.categories: dict[str, list[str]] = {}
        self.values = np.empty(table.shape)
        distinct = {name: pd.factorize(table[name]) for name in self.names}
        readings = {name: _readings(pd.Series(texts)) for name, (_, texts) in distinct.items()}
        style = _style(readings, {name: texts for name, (_, texts) in distinct.items()})
        for at, (name, (codes, texts)) in enumerate(distinct.items()):
            numbers, readable = max(readings[name][style], readings[name][1 - style], key=lambda each: each[1].all())
            filled = ~texts.str.casefold().isin(EMPTY_NUMBERS)[codes]
            if not readable.all():
                share, odd = readable[codes][filled].mean(), texts[~readable][0]
                if share >= _MOSTLY and len(texts) > 10:
                    raise DataError(
                        f"the column {name!r} is nearly all numbers, but has {odd!r}; "
                        "correct or empty such cells, or leave it out with --drop-column"
                    )
                if share >= _PARTLY:
                    say(f"The column {name!r} has numbers and text, such as {odd!r}, so it is read as categories.")
                self.categories[name] = texts.tolist()
                numbers = np.where(texts == "", np.nan, np.arange(len(texts)))
            self.values[:, at] = numbers[codes]

    def __len__(self) -> int:
        return len(self.values)

    @overload
    def __getitem__(self, at: int) -> dict[str, Cell]: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[dict[str, Cell]]: ...
    def __getitem__(self, at: Any) -> Any:
        row = {
            name: None if value != value else value
            for name, value in zip(self.names, self.values[at].tolist(), strict=True)
        }
        for name, texts in self.categories.items():
            row[name] = None if (code := row[name]) is None else texts[int(code)]
        return row


def number_styles(pieces: Iterable[pd.DataFrame]) -> dict[str, int]:
    """How each of these columns of numbers is written. Pieces are read until a cell shows the file's style."""
    marked: dict[str, pd.Index] = {}
    readings = {}
    for piece in pieces:
        for name in piece:
            texts = pd.Series([*marked.get(name, [])[:_MARKED_KEPT], *piece[name].dropna().unique()], dtype="string")
            texts = texts[texts.str.contains("[,.]")]
            both = _readings(texts)
            is_number = both[0][1] | both[1][1]
            marked[name] = pd.Index(texts[is_number])
            readings[name] = [(numbers[is_number], readable[is_number]) for numbers, readable in both]
        if any(first.all() != second.all() for (_, first), (_, second) in readings.values()):
            break
    style = _style(readings, marked)
    return {name: max(style, 1 - style, key=lambda each: both[each][1].all()) for name, both in readings.items()}


def plain_numbers(texts: pd.Series, style: int) -> pd.Series:
    """As Python writes numbers, and missing for what is no number in this style."""
    between, point = _STYLES[style]
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    marks = f"[{between} '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    whole = f"([0-9]*|[1-9][0-9]?[0-9]?({marks}[0-9][0-9][0-9])+)"
    fits = texts.str.fullmatch(f"[-+]?{whole}([{point}][0-9]*)?([eE][-+]?[0-9]+)?")
    return texts.where(fits).str.replace(marks, "", regex=True).str.replace(point, ".")


def _readings(texts: pd.Series) -> list[tuple[Array, Array]]:
    """In each style: the texts as numbers, and which of them can be read so."""
    empty = texts.str.casefold().isin(EMPTY_NUMBERS)
    readings = []
    for style in range(len(_STYLES)):
        numbers = pd.to_numeric(plain_numbers(texts, style), errors="coerce").to_numpy(float, na_value=np.nan)
        readings.append((numbers, np.isfinite(numbers) | empty.to_numpy(bool)))
    return readings


def _style(readings: dict[str, list[tuple[Array, Array]]], texts: dict[str, pd.Index]) -> int:
    """The file's way of writing numbers, told by the columns that can be read in only one."""
    whole = {name: [readable.all() for _, readable in both] for name, both in readings.items()}
    votes = [sum(each[style] and not each[1 - style] for each in whole.values()) for style in (0, 1)]
    if bool(votes[0]) != bool(votes[1]):
        return int(votes[1] > 0)
    for name in (name for name, each in whole.items() if all(each)):
        unclear = texts[name][texts[name].str.contains("[,.]" if votes[1] else ",")]
        if len(unclear):
            raise DataError(
                f"{unclear[0]!r} in the column {name!r} could be thousands or decimals; "
                "save the numbers with a decimal point, and no mark between thousands"
            )
    return 0
