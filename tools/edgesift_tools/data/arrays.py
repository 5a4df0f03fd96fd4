"""Ready tensors in a `.npy` file, or in a `.npz` file with their labels."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from edgesift_proto.arrays import Array
from edgesift_proto.errors import DataError, listing
from edgesift_tools.data.dataset import ROLES, Dataset, new_rows

_ROLE_OF = {role: role for role in ROLES} | {"y": "label", "labels": "label"}


def read_arrays(path: Path) -> Dataset:
    samples, known = load_arrays(path)
    known = {role: values.astype(float if role == "time" else str) for role, values in known.items()}
    keys = [f"{path.name}[{at}]" for at in range(len(samples))]
    return Dataset("tensor", new_rows(len(samples), **{"key": keys} | known), samples)


def load_arrays(path: Path) -> tuple[Any, dict[str, Array]]:
    """A `.npz` has one array of samples, and may have `label` (or `y`), `key`, `group`, `time` and `split`."""
    try:
        loaded = np.load(path, mmap_mode="r")
        arrays: dict[str, Any] = {"x": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"cannot read {path} as plain arrays: {error}") from error
    known = {_ROLE_OF[name.casefold()]: arrays.pop(name) for name in list(arrays) if name.casefold() in _ROLE_OF}
    if len(arrays) != 1:
        raise DataError(f"{path} must have one array of samples, and has: {listing(arrays) or 'none'}")
    (samples,) = arrays.values()
    if samples.ndim < 2 or not samples.size:
        raise DataError(
            f"the samples in {path} must lie along the first axis, and their shape is {list(samples.shape)}"
        )
    for role, values in known.items():
        if values.shape != samples.shape[:1]:
            raise DataError(f"{path} has {len(samples)} samples, but the shape of `{role}` is {list(values.shape)}")
    return samples, known
