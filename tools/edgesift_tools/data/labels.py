"""Matches the names that a user types, and the labels in DATA, to a model's classes."""

import re
import unicodedata
from collections.abc import Sequence

from edgesift_proto.errors import DataError, listing, suggestion
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.progress import say


def matching(name: str, classes: Sequence[str]) -> list[str]:
    """The classes that a name can mean: itself, else any that differ only in case and spacing, else by a synonym.

    ImageNet's "church, church building" has two synonyms.
    """
    if name in classes:
        return [name]
    plain = _plain(name)
    return [each for each in classes if _plain(each) == plain] or [
        each for each in classes if plain in map(_plain, each.split(","))
    ]


def one_class(name: str, classes: Sequence[str], role: str) -> str:
    found = matching(name.strip(), classes)
    if len(found) != 1:
        hint = f"it could be {listing(map(repr, found))}" if found else suggestion(name, classes)
        raise DataError(f"{'ambiguous' if found else 'unknown'} {role} {name!r}; {hint}")
    return found[0]


def choose_targets(classes: Sequence[str], targets: Sequence[str], background: Sequence[str]) -> tuple[str, ...]:
    """The target classes, in the model's order."""
    if isinstance(targets or background, str):
        raise DataError("give the classes as a list of names, not as one str")
    named = {one_class(name, classes, "target" if targets else "class") for name in targets or background}
    chosen = tuple(each for each in classes if (each in named) == bool(targets))
    if not 0 < len(chosen) < len(classes):
        raise DataError(
            f"{'every' if chosen else 'no'} class is a target, so there is nothing to filter; "
            "a filter needs both targets and background"
        )
    return chosen


def aligned(data: Dataset, classes: Sequence[str], targets: Sequence[str]) -> Dataset:
    """Respells labels as the model has them, and adds `target`. A label that the model lacks is background."""
    found = {label: matching(label, classes) for label in data.rows.label.unique() if label}
    if unknown := [label for label, matches in found.items() if len(matches) != 1]:
        if len(unknown) == len(found):
            raise DataError(
                f"none of DATA's labels ({listing(unknown)}) is one of the model's ({listing(classes)}); "
                "rename them, or pass --ignore-labels to go by the model's answers"
            )
        say(f"The model has no class for the labels {listing(map(repr, unknown))}; they count as background.")
    labels = data.rows.label.replace({label: matches[0] for label, matches in found.items() if len(matches) == 1})
    return data.with_columns(label=labels, target=labels.isin(targets))


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()
