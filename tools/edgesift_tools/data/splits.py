"""Cuts the parts that DATA does not mark, and keeps rows that leak between parts out of every measurement."""

import numpy as np
import pandas as pd

from edgesift_proto.arrays import Array
from edgesift_tools.certificate import effective_size, targets_needed
from edgesift_tools.data.checking import stable_hash
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.progress import say

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SHARES = {"train": 0.65, "val": 0.20, "test": 0.15}
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 5000
# With fewer units than this, a bare hash can leave a part empty, so they are dealt out in the hash's order.
_MANY_UNITS = 100
# Assumed of a group's scores until there are scores to measure it on.
_LIKELY_CORRELATION = 0.3


def split(data: Dataset, recall: float) -> Dataset:
    """Every row's `split` becomes train, val, test or "leaked", and a tenth of train is marked `held_out`.

    Held-out rows calibrate and select; nothing is fitted to them. Rows with no label can only train.
    """
    rows = data.rows
    labelled = rows.label != ""
    marks = rows.split.replace("", "train").mask(~labelled & rows.split.isin(("val", "test")), "leaked")
    missing = [part for part in ("val", "test") if not (marks == part).any()]
    pool = labelled & (marks == "train")
    if missing and pool.any():
        marks[pool] = _cut(data.where(pool), missing, recall)
    data = without_leaks(data.with_columns(split=marks))

    train = data.where((data.rows.split == "train") & labelled)
    held_out = pd.Series(False, rows.index)
    if len(train):
        chosen = _positions(train, salt="held out") >= 1 - min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(train))
        # A class must not lose all its rows to this.
        held_out[train.rows.index] = chosen & train.rows.label.isin(train.rows.label[~chosen])
    return data.with_columns(held_out=held_out)


def _cut(pool: Dataset, missing: list[str], recall: float) -> Array:
    whole = sum(_SHARES[part] for part in ("train", *missing))
    positions = _positions(pool)
    test_from = 1 - _SHARES["test"] / whole if "test" in missing else 2.0
    val_from = test_from
    if "val" in missing:
        below_test = pool.where(pool.rows.target & (positions < test_from))
        starts = pd.Series(positions, pool.rows.index)[below_test.rows.index]
        val_from = _enlarged(_SHARES["train"] / whole, below_test, starts, recall)
    return np.select([positions >= test_from, positions >= val_from], ["test", "val"], "train")


def _enlarged(val_from: float, targets: Dataset, positions: pd.Series, recall: float) -> float:
    """Moves val's border into train: for room to miss one target while half of them still train, or else for
    the bare minimum while a quarter do.
    """
    groups = targets.groups

    def worth(border: float) -> float:
        inside = (positions >= border) & ~targets.rows.digest.duplicated()
        return float(inside.sum()) if groups is None else effective_size(groups[inside], _LIKELY_CORRELATION, recall)

    ordered = np.sort(positions.to_numpy())
    for misses, training_share in ((1, 0.5), (0, 0.25)):
        borders = np.unique(ordered[int(np.ceil(training_share * len(ordered))) :])
        for border in [val_from, *borders[borders < val_from][:: -max(1, len(borders) // 200)]]:
            if worth(border) >= targets_needed(recall, misses):
                return float(border)
    fewest = targets_needed(recall)
    # Groups may turn out less alike than assumed, so take what can be spared if that could be enough.
    spared = ordered[int(np.ceil(len(ordered) / 4)) :]
    return min(val_from, float(spared[0])) if len(spared) >= fewest else val_from


def _positions(data: Dataset, salt: str = "") -> Array:
    """A place from 0 to 1 for each row, which the rows of a group, or else copies of one content, share."""
    rows = data.rows
    units = ("group " + rows.group).where(rows.group != "", rows.digest.astype(str))
    codes, names = pd.factorize(units)
    if rows.time.notna().all():
        order = rows.time.groupby(codes).transform("min").to_numpy()
    else:
        order = np.array([stable_hash(f"{salt}{name}".encode(errors="replace")) for name in names])[codes] / 2.0**63
        if len(names) >= _MANY_UNITS:
            return np.asarray(order)
    return np.asarray((pd.Series(order).rank() - 0.5) / len(rows))


def without_leaks(data: Dataset) -> Dataset:
    rows = data.rows

    def meets(part: str) -> pd.Series:
        other = rows[rows.split == part]
        return rows.digest.isin(other.digest) | rows.group.isin(other.group[other.group != ""])

    is_val, is_test = rows.split == "val", rows.split == "test"
    repeated = rows.digest.where(is_val, -1).duplicated()
    leaked = (is_val & (meets("train") | meets("test") | repeated)) | (is_test & meets("train"))
    if leaked.any():
        say(
            f"{int((leaked & is_val).sum())} val and {int((leaked & is_test).sum())} test rows are duplicates, "
            f"or share a group with another split, and are kept out of the certificate and the figures "
            f"(such as {rows.key[leaked].iloc[0]})."
        )
    return data.with_columns(split=rows.split.mask(leaked, "leaked"))
