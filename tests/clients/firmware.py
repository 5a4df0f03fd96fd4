"""Compiles and runs a microcontroller export, and scores its features in tflite-micro."""

import re
import subprocess
from pathlib import Path

import numpy as np

from edgesift_edge.features import featurizer

_STRICT = ["-std=c11", "-Os", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wdouble-promotion", "-Werror"]
_CORTEX = ["arm-none-eabi-gcc", "-mthumb", "--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"]
_BOARD = ["qemu-system-arm", "-nodefaults", "-nic", "none", "-display", "none", "-semihosting", "-machine"]
# The compiler, and what runs the program. The first board has a Cortex-M3, and the second a Cortex-M4.
TARGETS = {
    "gcc": (["gcc", "-fsanitize=undefined", "-fno-sanitize-recover"], []),
    "cortex-m0": ([*_CORTEX, "-mcpu=cortex-m0"], [*_BOARD, "mps2-an385", "-kernel"]),
    "cortex-m4": ([*_CORTEX, "-mcpu=cortex-m4", "-mfloat-abi=hard"], [*_BOARD, "mps2-an386", "-kernel"]),
}


def constants(export):
    """The numbers in the export's headers, by their names without the prefix."""
    text = "".join(path.read_text() for path in export.glob("*.h"))
    found = re.findall(r"#define EDGESIFT_(\w+) \(?(-?[\d.]+(?:e[-+]\d+)?)f?\)?\n", text)
    return {name: float(value) if "." in value else int(value) for name, value in found}


def compile_objects(export, target, folder):
    subprocess.run([*TARGETS[target][0], *_STRICT, "-c", *export.glob("*.c")], cwd=folder, check=True)
    return sorted(folder.glob("edgesift_*.o"))


class Firmware:
    """`features` has, for each clip, the windows that the C code gave. A clip is padded to a whole decision."""

    def __init__(self, export, target, folder, clips):
        from tflite_micro import runtime

        self.header = header = constants(export)
        self._clips = clips
        compiler, emulator = TARGETS[target]
        sources = [Path(__file__).parent / "drivers" / "mcu.c", *compile_objects(export, target, folder)]
        subprocess.run([*compiler, *_STRICT, f"-I{export}", *sources, "-lm", "-o", folder / "program"], check=True)

        window, step = header["WINDOW_SAMPLES"], header["HOP_SAMPLES"] * header["FRAMES_PER_DECISION"]
        counts = [1 + max(0, -(-(len(clip) - window) // step)) for clip in clips]
        with (folder / "in").open("wb") as file:
            for clip, count in zip(clips, counts, strict=True):
                length = window + (count - 1) * step
                file.write(np.uint32(length).tobytes() + np.pad(clip, (0, length - len(clip))).tobytes())
        subprocess.run([*emulator, "./program"], cwd=folder, check=True, timeout=600)

        shape = (1, header["FRAMES"], header["BANDS"], 1)
        ends = np.cumsum([header["MODEL_BYTES"], header["PROBES"] * (1 + np.prod(shape))])
        model, probes, windows = np.split(np.fromfile(folder / "out", np.int8), ends)
        self.model = model.tobytes()
        self.probes = [(each[1:].reshape(shape), int(each[0])) for each in probes.reshape(header["PROBES"], -1)]
        self.features = np.split(windows.reshape(sum(counts), *shape), np.cumsum(counts)[:-1])
        self._interpreter = runtime.Interpreter.from_bytes(self.model, arena_size=header["ARENA_BYTES"])

    def level(self, features):
        self._interpreter.set_input(features, 0)
        self._interpreter.invoke()
        return self._interpreter.get_output(0).item()

    def feature_errors(self, manifest):
        """How many input levels each feature is from Python's unrounded one. Rounding alone gives up to 0.5."""
        compute = featurizer(manifest.input, manifest.features)
        in_float = np.array([window for clip in self._clips for window in compute(clip / np.float32(32768))])
        exact = (in_float / self.header["INPUT_SCALE"] + self.header["INPUT_ZERO_POINT"]).clip(-128, 127)
        return np.abs(np.concatenate(self.features)[:, 0] - exact)

    def decisions(self):
        """Each clip's score, and whether it is forwarded, as firmware would find them."""
        header, levels = self.header, [max(map(self.level, windows)) for windows in self.features]
        scale, zero, least = header["SCORE_SCALE"], header["SCORE_ZERO_POINT"], header["THRESHOLD_LEVEL"]
        return [(scale * (level - zero), level >= least) for level in levels]
