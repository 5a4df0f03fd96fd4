"""The one way in which edgesift starts ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np

from edgesift_proto.errors import RuntimeUnusableError


def open_session(model: Path | bytes, *, threads: int = 0, gpu: bool = False) -> Any:
    """An `InferenceSession`. With `threads=0` it uses every core; with `gpu`, CUDA where the runtime has it."""
    try:
        import onnxruntime
    except ImportError as error:
        raise RuntimeUnusableError("ONNX Runtime is not installed; install the extra: edgesift[onnx]") from error

    onnxruntime.disable_telemetry_events()  # the application may have loaded it before edgesift set the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # faults arrive as exceptions
    # Without VNNI, x86's fast 8-bit kernels overflow, and the slower exact ones are needed. Arm ignores this.
    options.add_session_config_entry("session.x64quantprecision", "0" if _has_vnni() else "1")
    # Idle workers would otherwise spin on the cores that decoding needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    wanted = ["CUDAExecutionProvider"] * gpu + ["CPUExecutionProvider"]
    providers = [name for name in wanted if name in onnxruntime.get_available_providers()]
    try:
        return onnxruntime.InferenceSession(model, options, providers=providers)
    except Exception as error:  # its exceptions share no base class
        raise RuntimeUnusableError(f"ONNX Runtime cannot load the model: {error}") from error


def _has_vnni() -> bool:
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    return "AVX512_CLX" in found or "AVX512_ICL" in found
