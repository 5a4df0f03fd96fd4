"""Folders that appear whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgesift_proto.errors import EdgesiftError


@contextmanager
def staged(folder: Path, *, shared: bool = False) -> Iterator[Path]:
    """Gives a draft folder, which becomes `folder` if the block succeeds. Nothing is ever overwritten.

    A `shared` folder may be finished by another process first, with the same content.
    """
    if not shared and folder.exists():
        raise EdgesiftError(f"{folder} already exists, and is never overwritten; choose another --out, or remove it")
    folder = folder.resolve()
    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise EdgesiftError(f"cannot write in {folder.parent}: {error.strerror}") from error
    try:
        yield draft
        try:
            draft.rename(folder)
        except OSError as error:
            if not (shared and folder.exists()):
                raise EdgesiftError(f"cannot create {folder}: {error.strerror}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
