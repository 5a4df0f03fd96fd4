"""A model that can be sent to another machine, together with the files that it is opened from."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass
class Portable(Generic[T]):
    """`load(folder, threads=N)` must read all that it needs. It gets every core here, and one where it is unpickled."""

    folder: Path
    load: Callable[..., T]
    files: str = "**/*"

    @cached_property
    def model(self) -> T:
        return self.load(self.folder, threads=0)

    def __reduce__(self) -> tuple[Any, ...]:
        paths = (path for path in self.folder.glob(self.files) if path.is_file())
        return _arrived, (self.load, {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths})


def _arrived(load: Callable[..., T], files: dict[str, bytes]) -> Portable[T]:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        portable = Portable(Path(folder), load)
        portable.model = load(portable.folder, threads=1)
    return portable
