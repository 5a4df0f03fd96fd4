"""What the commands share as a process: JSON on standard output, and signals."""

import json
import signal
import threading


def json_text(value: object) -> str:
    import msgspec

    return json.dumps(msgspec.to_builtins(value))


def unwind_on_termination() -> None:
    """So that a build which is told to stop removes its draft folder."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
