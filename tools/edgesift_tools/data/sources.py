"""DATA, in any of its forms, as a `Dataset`."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import DataError, listing, suggestion
from edgesift_tools.data.dataset import ROLES, Dataset, new_rows
from edgesift_tools.data.folders import main_kind, read_folder
from edgesift_tools.data.splits import SPLIT_NAMES
from edgesift_tools.data.tables import read_table, time_order
from edgesift_tools.options import Columns
from edgesift_tools.progress import say


def read_data(source: PathLike, columns: Columns | None = None) -> Dataset:
    path, columns = Path(source), columns or Columns()
    if not path.exists():
        raise DataError(f"there is no file or folder at {path}")
    data = read_folder(path) if path.is_dir() else _read_listing(path, columns)
    if columns.group_pattern:
        data = data.with_columns(group=_groups_in_names(data.rows.key.tolist(), columns.group_pattern))
    if columns.ignore_labels:
        data = data.with_columns(label="")
    splits = data.rows.split.str.casefold().map(SPLIT_NAMES | {"": ""})
    if splits.isna().any():
        raise DataError(f"a split must be train, val, test or empty, not {data.rows.split[splits.isna()].iloc[0]!r}")
    return data.with_columns(split=splits, label=_one_spelling(data.rows.label), group=data.rows.group.str.casefold())


def _read_listing(path: Path, columns: Columns) -> Dataset:
    table = read_table(path)
    found = {}
    for role in ("path", "text", *ROLES):
        asked = getattr(columns, role)
        name = next((name for name in table if name.casefold() == (asked or role).strip().casefold()), None)
        if name is not None:
            found[role] = table.pop(name)
        elif asked:
            raise DataError(f"{path} has no column {asked!r}; {suggestion(asked, table.columns)}")
    if "time" in found:
        found["time"] = time_order(found["time"])
    if "path" not in found:
        raise DataError(f"{path} has no `path` column; name it with --path-column (there are: {listing(table, 20)})")
    names = found["path"].str.replace("\\", "/")
    paths = [path.parent / name for name in names]
    return Dataset(main_kind(paths, path), new_rows(len(paths), **{"key": names} | found), paths)


def _groups_in_names(keys: Sequence[str], pattern: str) -> list[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise DataError(f"the group pattern {pattern!r} is not a regular expression: {error}") from error
    matches = [compiled.search(PurePosixPath(key).name) for key in keys]
    if not any(matches):
        raise DataError(f"the group pattern {pattern!r} matches no file name, such as {PurePosixPath(keys[0]).name}")
    return [match[min(1, compiled.groups)] or "" if match else "" for match in matches]


def _one_spelling(labels: pd.Series) -> pd.Series:
    """Labels that differ in letter case alone take their commonest spelling. Single letters stay apart."""
    commonest: dict[str, str] = {}
    spelling = {
        label: commonest.setdefault(label.casefold(), label) if len(label) > 1 else label
        for label in labels.value_counts().index
    }
    if changed := [f"{label!r} as {usual!r}" for label, usual in spelling.items() if label != usual]:
        say(f"Reading the label {listing(changed)}.")
    return labels.map(spelling)
