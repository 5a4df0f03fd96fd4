"""The contract between the toolchain, the device and the cloud: the wire format, the bundle and the sample."""

import os

# ONNX Runtime's official builds report usage unless this is set before the library loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
