"""The names of a user's own model's classes."""

import json
from collections.abc import Sequence
from pathlib import Path

from edgesift_proto.errors import EdgesiftError
from edgesift_tools.data.tables import read_text


def read_labels(labels: str | Sequence[str] | None) -> tuple[str, ...]:
    """From a list, or a file: one name a line, a JSON list, or a JSON object from numbers to names."""
    if labels is None:
        return ()
    if isinstance(labels, str | Path):
        try:
            text = read_text(Path(labels))
            if Path(labels).suffix.lower() != ".json":
                return distinct([line.strip() for line in text.splitlines() if line.strip()])
            return distinct(_in_json(json.loads(text)))
        except (OSError, ValueError) as error:
            raise EdgesiftError(f"cannot read the labels in {labels}: {error}") from error
    return distinct(labels)


def _in_json(found: object) -> list[str]:
    found = found.get("id2label", found) if isinstance(found, dict) else found
    if not isinstance(found, dict | list):
        raise ValueError("it is not a list of names, or an object from numbers to names")
    names = [found.get(str(at)) for at in range(len(found))] if isinstance(found, dict) else found
    for number, name in enumerate(names):
        if name is None or not str(name).strip():
            raise ValueError(f"of its {len(names)} entries, none names the class number {number}")
    return [str(name).strip() for name in names]


def distinct(labels: Sequence[object]) -> tuple[str, ...]:
    """A name that comes again, as ImageNet's "crane" does, gets its class number."""
    names: dict[str, None] = {}
    for number, label in enumerate(map(str, labels)):
        names[f"{label} ({number})" if label in names else label] = None
    return tuple(names)
