"""Writes the export for microcontrollers: the network as a C array and, for audio, its front end."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_micro import runtime

from edgesift_edge.features import featurizer
from edgesift_edge.features.audio import POWER_FLOOR
from edgesift_edge.filter import probe_input
from edgesift_proto.arrays import Array
from edgesift_proto.bundle import FILTER_TFLITE
from edgesift_proto.errors import RuntimeUnusableError
from edgesift_proto.kinds.audio import AudioInput, LogMel
from edgesift_proto.manifests import DeviceManifest
from edgesift_tools.export.arena import measured_arena
from edgesift_tools.export.fronts.audio import mel_tables

# tflite-micro spells these otherwise than their names in the schema suggest.
_RESOLVER_NAMES = {
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "MAX_POOL_2D": "MaxPool2D",
    "AVERAGE_POOL_2D": "AveragePool2D",
}


def write_mcu(folder: Path, device_folder: Path, device: DeviceManifest) -> int:
    """Returns the size of the arena."""
    tflite = (device_folder / FILTER_TFLITE).read_bytes()
    compute, model = featurizer(device.input, device.features), schema.ModelT.InitFromPackedBuf(tflite)
    graph = model.subgraphs[0]
    (input_scale, input_zero), (score_scale, score_zero) = (
        (graph.tensors[at].quantization.scale[0], int(graph.tensors[at].quantization.zeroPoint[0]))
        for at in (*graph.inputs, *graph.outputs)
    )
    probes = [
        (
            np.clip(np.rint(np.array(probe.pattern, np.float32) / input_scale) + input_zero, -128, 127).astype(np.int8),
            round(probe.score / device.score_step) + score_zero,
        )
        for probe in device.probes
    ]
    arena = measured_arena(device_folder / FILTER_TFLITE)
    interpreter = runtime.Interpreter.from_bytes(tflite, arena_size=arena)
    for pattern, level in probes:
        interpreter.set_input(probe_input(tuple(pattern), (1, *compute.shape)).astype(np.int8), 0)
        interpreter.invoke()
        if (steps := abs(interpreter.get_output(0).item() - level)) > device.tolerance_steps:
            raise RuntimeUnusableError(
                f"tflite-micro is {steps} steps off a score that the build recorded, and {device.tolerance_steps} "
                "are allowed, so the certificate would not hold there"
            )

    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    operators = sorted(names[each.builtinCode] for each in model.operatorCodes)
    values = {
        "device": device,
        "tflite": np.frombuffer(tflite, np.uint8),
        "shape": compute.shape,
        "input_scale": input_scale,
        "input_zero": input_zero,
        "score_scale": score_scale,
        "score_zero": score_zero,
        "threshold_level": math.ceil(device.threshold / device.score_step) + score_zero,
        "arena": arena,
        "operators": [_RESOLVER_NAMES.get(name, name.title().replace("_", "")) for name in operators],
        "probes": probes,
    }
    files = ["edgesift_filter.h", "edgesift_filter.c"]
    if isinstance(device.input, AudioInput) and isinstance(device.features, LogMel):
        files += ["edgesift_audio.h", "edgesift_audio.c"]
        values |= _audio_tables(*mel_tables(device.input, device.features))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("edgesift_tools.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(
        c_float=_c_float, c_string=_c_string, c_floats=_rows(_c_float, 6), c_integers=_rows(str, 24)
    )
    for name in files:
        (folder / name).write_text(templates.get_template(f"{name}.jinja").render(values), encoding="ascii")
    return arena


def _audio_tables(taper: Array, bank: Array) -> dict[str, Any]:
    size = 2 * (len(bank) - 1)
    bands = [np.flatnonzero(weights) for weights in bank.T]
    return {
        "fft_size": size,
        "power_floor": POWER_FLOOR,
        "taper": taper / 32768,
        "sines": np.sin(2 * np.pi * np.arange(3 * size // 4 + 1) / size),
        "band_starts": [bins[0] if len(bins) else 0 for bins in bands],
        "band_lengths": [len(bins) for bins in bands],
        "band_weights": bank.T[bank.T != 0],
    }


def _c_float(value: float) -> str:
    return f"{np.float32(value):.8e}f"


def _c_string(text: str) -> str:
    """Any text as a literal: octal escapes stand for all that could end it, or make a trigraph."""
    plain = re.sub(rb"[^\w .,:;%()-]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{plain.decode()}"'


def _rows(spell: Callable[[Any], str], width: int) -> Callable[[Array], str]:
    def rows(values: Array) -> str:
        words = list(map(spell, np.asarray(values).tolist()))
        return "\n".join(f"    {', '.join(words[at : at + width])}," for at in range(0, len(words), width))

    return rows
