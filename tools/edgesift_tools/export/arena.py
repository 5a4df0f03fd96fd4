"""The memory that tflite-micro needs for a filter, found by running it."""

import math
import re
import subprocess
import sys
from itertools import count
from pathlib import Path

from edgesift_proto.errors import RuntimeUnusableError
from edgesift_proto.limits import KB, MB
from edgesift_tools.report.runtimes import arena_bytes

_ALIGNMENT = 16
# In a process of its own, because it reports on standard error alone, and may crash where the arena is too small.
_TRIAL = """
import sys
from tflite_micro import runtime
interpreter = runtime.Interpreter.from_file(sys.argv[1], arena_size=int(sys.argv[2]))
interpreter.invoke()
interpreter.print_allocations()
"""


def measured_arena(tflite: Path) -> int:
    """The first whole number of KB, from what a run keeps, in which it starts: starting takes temporary room too."""
    ample = _trial(tflite, 4 * (arena_bytes(tflite.read_bytes()) + tflite.stat().st_size) + MB)
    kept = re.search(r"Arena allocation total (\d+) bytes", ample.stderr)
    if not kept:
        raise RuntimeUnusableError(f"tflite-micro cannot run the filter: {ample.stderr.partition('Traceback')[0]}")
    sizes = count(math.ceil((int(kept[1]) + _ALIGNMENT) / KB) * KB, KB)
    return next(size for size in sizes if _trial(tflite, size - _ALIGNMENT).returncode == 0)


def _trial(tflite: Path, size: int) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-Pc", _TRIAL, tflite, str(size)], capture_output=True, text=True)
