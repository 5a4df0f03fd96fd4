"""Listens until Ctrl-C, and prints each keyword. Needs `pip install sounddevice`, and PortAudio.

python examples/microphone.py BUNDLE HOST:PORT
"""

import sys
from contextlib import suppress

import sounddevice

from edgesift import Cascade

bundle, server = sys.argv[1:]


def show(result):
    print(f"{result.start:8.1f} s  {result.label or result.error}")


with Cascade(bundle, server, on_result=show) as cascade, sounddevice.InputStream(channels=1) as microphone:
    stream = cascade.stream(sample_rate=microphone.samplerate)
    with suppress(KeyboardInterrupt):
        while True:
            chunk, _overflowed = microphone.read(2048)
            stream.feed(chunk)
    cascade.flush(timeout=5)
