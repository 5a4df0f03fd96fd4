"""The errors that edgesift raises. Each message names the cause and, where there is one, the next step."""

import difflib
from collections.abc import Iterable


class EdgesiftError(Exception):
    """The root of every error that edgesift raises."""


class SampleError(EdgesiftError):
    """A sample cannot be read, or is not what the model takes."""


class BundleError(EdgesiftError):
    """A bundle is missing, damaged, or from a newer release."""


class RuntimeUnusableError(EdgesiftError):
    """An inference runtime is not installed, or computes wrong scores on this machine."""


class CloudError(EdgesiftError):
    """A call to the server failed as a whole."""


class OutboxError(EdgesiftError):
    """The outbox cannot be opened or written."""


class DataError(EdgesiftError):
    """A data set cannot be read, or is not enough for what was asked."""


class StoreError(EdgesiftError):
    """The event store cannot be opened, read or written."""


class RegistryError(EdgesiftError):
    """The registry cannot be used, or does not hold what was asked for."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, else the first few."""
    by_folded = {option.casefold(): option for option in known}
    near = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if near:
        return f"did you mean {by_folded[near[0]]!r}?"
    return f"there are: {listing(by_folded.values(), most=20)}"


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
