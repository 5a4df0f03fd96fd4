"""Finds audio files, photos and videos by their names."""

import os
from collections.abc import Iterator
from pathlib import Path

_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v")
_KIND_BY_SUFFIX = {
    **dict.fromkeys((".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac"), "audio"),
    **dict.fromkeys((".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm"), "image"),
    **dict.fromkeys((".jfif", ".heic", ".avif", *_VIDEO_SUFFIXES), "image"),
}
_CLUTTER_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def media_files(folder: Path) -> Iterator[Path]:
    """In a repeatable order, with hidden files and other clutter passed over."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and name not in _CLUTTER_FOLDERS and os.path.realpath(Path(parent, name)) not in visited
        ]
        paths = (Path(parent, name) for name in sorted(names) if name[0] != ".")
        yield from filter(kind_of, paths)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES


def kind_of(path: Path) -> str | None:
    return _KIND_BY_SUFFIX.get(path.suffix.lower())
