"""An archive with one file that keeps its reader waiting, so that a test can strike in mid-job."""

import os
import shutil
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd


def write_listing(folder, pictures, rows, stalls_at):
    """The listing, the path that stalls, and the picture that is later put in its place."""
    found = sorted(pictures.glob("*/*.png"))
    paths = [found[row * 7 % len(found)] for row in range(rows)]
    stand_in, paths[stalls_at] = paths[stalls_at], folder / "stalls.png"
    os.mkfifo(paths[stalls_at])
    pd.DataFrame({"path": paths, "frame": range(rows)}).to_csv(folder / "frames.csv", index=False)
    return folder / "frames.csv", paths[stalls_at], stand_in


@contextmanager
def stalled(pipe, stand_in):
    """Starts once a process is reading the pipe. Whoever opens its path after that finds the picture."""
    with os.fdopen(until(lambda: os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)), "wb"):
        pipe.rename(pipe.with_suffix(".pipe"))
        shutil.copy(stand_in, pipe)
        yield


def until(attempt, seconds=240):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := attempt():
                return found
        time.sleep(0.05)
    raise TimeoutError


def descendants(pid):
    children = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):
            children += map(int, (task / "children").read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def command_line(pid):
    """Empty for a process that has ended."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text()
    return ""
