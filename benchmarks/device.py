"""What the SDK costs a device, beside wake-word engines and a plain script, taking turns in one run.

pip install '.[onnx]' pymicro-wakeword==2.5.0 openwakeword==0.4.0 librosa    # in an environment of its own
OMP_NUM_THREADS=1 python benchmarks/device.py DATA_FOLDER KEYWORD_BUNDLE PHOTO_BUNDLE
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import librosa
import numpy as np
import onnxruntime
import openwakeword
import pymicro_wakeword as micro
from PIL import Image

from edgesift import Audio, Filter, Pixels
from edgesift.testing import FakeServer

RATE, CHUNK = 16_000, 1280

# Prints seconds to the first decision, and resident megabytes then and after each further stretch of audio.
LISTEN = """
import sys, time
start = time.perf_counter()
from edgesift import Cascade
def resident():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmRSS")) / 1024
with Cascade(sys.argv[1], sys.argv[2], outbox=sys.argv[3], on_result=id) as cascade:
    pcm, stream = open(sys.argv[4], "rb").read(), cascade.stream(sample_rate=16_000)
    stream.feed(pcm[:32_000])
    print(time.perf_counter() - start, resident())
    for minutes in sys.argv[5:]:
        for at in range(int(minutes) * 750):
            stream.feed(pcm[at % 750 * 2560 : (at % 750 + 1) * 2560])
        cascade.flush()
        print(resident())
"""


def taking_turns(calls, repeats):
    """The median processor milliseconds of each."""
    times = {name: [] for name in calls}
    for _ in range(9):
        for name, call in calls.items():
            start = time.process_time()
            for _ in range(repeats):
                call()
            times[name].append(1000 * (time.process_time() - start) / repeats)
    return {name: statistics.median(each) for name, each in times.items()}


def listening(gate, pcm):
    chunks = [chunk.tobytes() for chunk in pcm.reshape(-1, CHUNK)]
    stream = gate.stream(sample_rate=RATE)
    detector, features = micro.MicroWakeWord.from_builtin(micro.Model.OKAY_NABU), micro.MicroWakeWordFeatures()
    one_word = openwakeword.Model(openwakeword.get_pretrained_model_paths()[:1])
    calls = {
        "edgesift": lambda: [stream.feed(chunk) for chunk in chunks],
        "pymicro-wakeword": lambda: [
            detector.process_streaming(x) for chunk in chunks for x in features.process_streaming(chunk)
        ],
        "openWakeWord": lambda: [one_word.predict(chunk) for chunk in pcm.reshape(-1, CHUNK)],
    }
    return {name: taken * RATE / len(pcm) for name, taken in taking_turns(calls, 1).items()}


def plain_session(bundle):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(Path(bundle, "device/filter.onnx"), options)
    return lambda features: session.run(None, {"features": features[None]})[0].item()


def clip_scoring(bundle, clip):
    """The plain script makes its mel bank once, which librosa's one-line call would not."""
    gate, run = Filter(bundle), plain_session(bundle)
    bank = librosa.filters.mel(sr=RATE, n_fft=512, n_mels=40, fmin=40, fmax=7600, htk=True, norm=None)

    def plain():
        spectrum = librosa.stft(np.pad(clip, 16), n_fft=512, hop_length=320, win_length=480, center=False)
        return run(np.log(bank @ np.abs(spectrum) ** 2 + 1e-6).T[..., None])

    assert abs(plain() - gate.score(Audio(clip, RATE))) < 0.5
    return taking_turns({"edgesift": lambda: gate.score(Audio(clip, RATE)), "plain script": plain}, 300)


def frame_scoring(bundle, frame):
    gate, run = Filter(bundle), plain_session(bundle)
    size, stream = (gate.manifest.features.width, gate.manifest.features.height), gate.stream()

    def plain():
        return run((np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR), np.float32) - 128) / 64)

    calls = {"edgesift": lambda: gate.score(Pixels(frame)), "plain script": plain}
    return taking_turns(calls | {"a stream's unchanged frame": lambda: stream.feed(Pixels(frame))}, 20)


def listener(bundle, pcm, *minutes):
    with FakeServer(bundle) as server, tempfile.TemporaryDirectory() as folder:
        pcm.tofile(Path(folder, "pcm"))
        words = [sys.executable, "-c", LISTEN, bundle, server.address, folder, Path(folder, "pcm"), *map(str, minutes)]
        return [float(each) for each in subprocess.run(words, capture_output=True, check=True).stdout.split()]


def main(data, keywords, photos):
    gate = Filter(keywords)
    decode = gate.manifest.input.decode
    clip = decode(min(Path(data, "speech_commands/yes").iterdir()))
    minute = np.concatenate([decode(path) for path in sorted(Path(data, "esc10").glob("*/*"))[::25]])[: 60 * RATE] / 10
    minute[RATE : RATE + len(clip)] += clip
    pcm = (minute * 32767).astype(np.int16)
    frame = np.array(Image.open(min(Path(data, "imagenette/church").iterdir())).convert("RGB").resize((1920, 1080)))

    for title, times in {
        "a second of audio": listening(gate, pcm[: 20 * RATE]),
        "a decoded clip": clip_scoring(keywords, clip),
        "a 1080p frame": frame_scoring(photos, frame),
    }.items():
        print(f"{title}:", ", ".join(f"{name} {taken:.3g} ms" for name, taken in times.items()), flush=True)
    print(f"import, load and first decision: {statistics.median(listener(keywords, pcm)[0] for _ in range(5)):.2f} s")
    print(
        "resident MB at first, after 1 hour and after 24: {1:.1f}, {2:.1f}, {3:.1f}".format(
            *listener(keywords, pcm, 60, 23 * 60)
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
