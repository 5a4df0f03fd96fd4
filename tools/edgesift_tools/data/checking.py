"""Reads every sample once, to find the broken ones and to recognise duplicates."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from edgesift_proto.errors import DataError, SampleError
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.progress import each_of, say

_NAMED = 10


def checked(data: Dataset, content: Callable[[Any], bytes]) -> Dataset:
    """The readable rows, each with a digest of its decoded content. The others are named and counted."""

    def digest(sample: Any) -> int | SampleError:
        try:
            return stable_hash(content(sample))
        except SampleError as error:
            return error.with_traceback(None)

    outcomes = list(each_of(data, digest, "Checking the samples"))
    faults = {key: each for key, each in zip(data.rows.key, outcomes, strict=True) if isinstance(each, SampleError)}
    readable = [isinstance(each, int) for each in outcomes]
    broken = len(data) - sum(readable)
    if broken > len(data) / 2:
        raise DataError(f"{broken} of the {len(data)} samples cannot be read; the first: {next(iter(faults.values()))}")
    if broken:
        say(f"{broken} of the {len(data)} samples cannot be read, and are left out:")
        for key, fault in list(faults.items())[:_NAMED]:
            say(f"  {key}: {fault}")
    good = data.where(readable).with_columns(digest=[each for each in outcomes if isinstance(each, int)])
    return replace(good, broken=tuple(faults))


def stable_hash(content: bytes) -> int:
    """63 bits that are the same on every machine."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8]) >> 1
