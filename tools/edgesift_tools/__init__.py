"""The toolchain: data sets, teachers, distillation, quantization, the certificate, the report and the CLI.

The functions behind the commands are in the modules named for them, such as `edgesift_tools.build.build`.
Importing this package loads none of them, so that the CLI starts at once and works without the extras.
"""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
