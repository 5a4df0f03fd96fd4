"""Hours in a room: keywords among other words and sounds, through the whole cascade, against streaming the PCM.

python benchmarks/recording.py DATA_FOLDER BUNDLE [SPLIT]

Each minute holds one keyword and five other words, at seeded places, over the `esc10` sounds played back to back at
a tenth of their amplitude. Words and sounds come from one split, which is `test` unless another is named.
"""

import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd

from edgesift import Audio, Cascade
from edgesift_cloud import Server
from edgesift_cloud.model import CloudModel
from edgesift_cloud.reading import Reading
from edgesift_proto.bundle import read_manifest
from edgesift_proto.kinds.audio import AudioInput
from edgesift_proto.manifests import CloudManifest

RATE = 16_000
TARGETS = ["yes", "no", "stop"]
decode = AudioInput(RATE, RATE).decode


def minutes(data, split):
    """For each minute: its samples, its keyword, and the second at which that starts."""
    random = np.random.default_rng(0)

    def shuffled(folder):
        rows = pd.read_csv(data / folder / "manifest.csv")
        rows = rows[(rows.split == split) & (rows.label != "_silence_")]
        return rows.assign(path=[data / folder / path for path in rows.path]).sample(frac=1, random_state=0)

    words = shuffled("speech_commands")
    others = cycle(words.path[~words.label.isin(TARGETS)])
    sounds = np.concatenate([decode(path) for path in shuffled("esc10").path]) / 10
    for number, keyword in enumerate(words[words.label.isin(TARGETS)].itertuples()):
        samples = sounds.take(np.arange(60 * RATE) + number * 60 * RATE, mode="wrap")
        starts = random.permutation(6) * 10 * RATE + random.integers(RATE, 8 * RATE, 6)
        for start, path in zip(starts, [keyword.path, *(next(others) for _ in range(5))], strict=True):
            word = decode(path)
            samples[start : start + len(word)] += word
        yield np.rint(samples.clip(-1, 32767 / 32768) * 32768).astype(np.int16), keyword.label, starts[0] / RATE


def main(data, bundle, split="test"):
    folder, cloud = read_manifest(bundle, CloudManifest)
    model, reading = CloudModel(folder, cloud.model), Reading(cloud.model, cloud.targets)

    def alone(samples, start):
        """The answer to streamed PCM, from every window, four a second, that holds the middle of the keyword's clip."""
        around = samples[int(4 * (start - 0.25)) * RATE // 4 : int(4 * (start + 1.5)) * RATE // 4]
        return reading.answer(model.probabilities(cloud.model.input.windows(decode(Audio(around, RATE))))).label

    keywords, events = [], []
    with (
        Server(bundle, port=0) as server,
        tempfile.TemporaryDirectory() as outbox,
        Cascade(bundle, server.address, outbox=outbox, on_result=events.append) as cascade,
    ):
        wire = cascade.filter.manifest.input
        with cascade.stream(sample_rate=RATE) as stream:
            for number, (samples, label, start) in enumerate(minutes(Path(data), split)):
                for chunk in samples.reshape(-1, RATE * 80 // 1000):
                    stream.feed(chunk)
                keywords.append((label, 60 * number + start + 0.5, alone(samples, start) == label))
        assert cascade.flush(600)
        sent = cascade.stats().bytes_sent

    def heard(event):
        return [(label, at) for label, at, _ in keywords if event.start <= at <= event.end]

    found = {(label, at) for event in events for label, at in heard(event) if event.label == label}
    wanted = {(label, at) for label, at, right in keywords if right}
    false_answers = [event for event in events if event.label in TARGETS and event.label not in dict(heard(event))]
    hours = len(keywords) / 60
    print(f"{len(keywords)} keywords, of which the cloud model alone gets {len(wanted)}, and the cascade {len(found)}")
    print(f"of the cloud model's, the cascade gets {len(found & wanted) / len(wanted):.1%}")
    print(f"{sent:,} bytes as {wire.payload}: {hours * 3600 * RATE * 2 / sent:.0f} times fewer than the PCM")
    print(f"false forwards an hour: {sum(not heard(event) for event in events) / hours:.1f}")
    print(f"false answers an hour: {len(false_answers) / hours:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
