"""50 devices get worse microphones. The monitor raises the alarm, and a retrained filter is rolled out to them.

    edgesift build speech_commands/manifest.csv --targets yes,no,stop --out kws
    python examples/fleet.py speech_commands/manifest.csv kws

The file has the columns path, label, group (the speaker) and split, and the bundle was built from it. Each device
hears its own few speakers. Those of `train` are retrained on, those of `val` judge, and those of `test` are only
measured. So small a set needs high rates: events are as common as in the file, and 3 in 4 rejections are audited.
"""

import sys
import tempfile
import time
from bisect import bisect_left
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

from edgesift import Audio, Cascade, Filter
from edgesift_cloud import Server
from edgesift_cloud.fleet.distributor import Distributor
from edgesift_cloud.fleet.recorder import Recorder
from edgesift_cloud.fleet.releasing import promote, publish
from edgesift_tools.monitor import monitor
from edgesift_tools.retrain import retrain

DEVICES, AUDIT_RATE, ROLLOUT = 50, 0.75, 30
BAND_HZ = (300, 3400)

data, bundle = map(Path, sys.argv[1:])
shipped = Filter(bundle)
rate, clips = shipped.manifest.input.sample_rate, pd.read_csv(data)
clips = clips.assign(device=clips.group.factorize()[0] % DEVICES, is_event=clips.label.isin(shipped.manifest.targets))
train, val, test = (clips[clips.split == part] for part in ("train", "val", "test"))
band = signal.butter(4, BAND_HZ, "bandpass", fs=rate, output="sos")


def heard(clip, noise):
    """Through the good microphone or, with `noise` as a share of the sound's level, through the bad one."""
    samples = shipped.manifest.input.decode(data.parent / clip.path)
    if noise:
        samples = signal.sosfilt(band, samples)
        samples += np.random.default_rng(clip.Index).normal(0, noise * samples.std(), len(samples))
    return Audio(samples.clip(-1, 1), rate)


def forwarded(gate, part, noise, *, events=True):
    """The true share, of the events or of the other sounds."""
    chosen = part[part.is_event == events].itertuples()
    return np.mean([gate.score(heard(clip, noise)) >= gate.threshold for clip in chosen])


def play(part, noise):
    start = time.time()
    for clip in part.itertuples():
        submitted.append(fleet[clip.device].submit(heard(clip, noise)))
    assert all(device.flush(600) for device in fleet)
    return start


def look(title, since):
    state = monitor(store, last=time.time() - since)
    print(title)
    for each in state.filters:
        low, high = each.recall_interval
        print(f"  {each.filter} on {each.devices} devices: live recall {low:.1%} to {high:.1%} ({each.state})")
    for line in [f"the newer arm: {each.verdict}" for each in state.comparisons] + [
        f"ALARM: {a}" for a in state.alarms
    ]:
        print(f"  {line}")


def wait_for(release):
    for _ in range(600):
        if all(device.filter.manifest.id == release.filter_for(f"device-{n}") for n, device in enumerate(fleet)):
            return
        time.sleep(0.1)
    sys.exit("The devices did not take their filters.")


# As much noise as it takes to cost 10 points, on the speakers that the fleet hears before it is mended.
levels, in_the_field = np.geomspace(0.01, 10, 61), pd.concat([train, val])
wanted = forwarded(shipped, in_the_field, 0) - 0.1
noise = levels[bisect_left(levels, True, key=lambda level: forwarded(shipped, in_the_field, level) <= wanted)]

with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    store, registry, submitted, answers = folder / "events.db", folder / "registry", [], []
    publish(bundle, registry)
    server = stack.enter_context(
        Server([], port=0, extensions=[Distributor(registry), Recorder(store, keep_samples=True)])
    )
    options = {"audit_rate": AUDIT_RATE, "updates": True, "report_seconds": 5, "on_result": answers.append}
    fleet = [
        stack.enter_context(Cascade(bundle, server.address, outbox=folder / str(n), device=f"device-{n}", **options))
        for n in range(DEVICES)
    ]
    print(f"{DEVICES} devices, an event rate of {clips.is_event.mean():.0%} and an audit rate of {AUDIT_RATE:.0%}")
    look("At launch", play(val, 0))

    changed, newest = play(train, noise), play(val, noise)
    look(f"With {BAND_HZ[0]} to {BAND_HZ[1]} Hz, and noise {-20 * np.log10(noise):.0f} dB down", changed)

    now = time.time()
    mended = retrain(bundle, data, folder / "new", store=store, last=now - changed, judge_last=now - newest)
    print(f"Retraining: {mended.reason}")
    if not mended.written:
        sys.exit("Nothing is rolled out.")

    wait_for(publish(folder / "new", registry, rollout=ROLLOUT))
    look(f"With the new filter on {ROLLOUT}%", play(test[::2], noise))
    wait_for(promote(registry))
    look("With the new filter on all", play(test[1::2], noise))

    print("On the test speakers")
    for title, gate, level in (("at launch", shipped, 0), ("changed", shipped, noise), ("now", fleet[0].filter, noise)):
        recall, false = forwarded(gate, test, level), forwarded(gate, test, level, events=False)
        print(f"  {title}: true recall {recall:.1%}, false forwards {false:.1%}")
    candidates = {each.event_id for each in submitted if each.status != "filtered"}
    lost = candidates - {each.event_id for each in answers if each.status == "answered"}
    print(f"{len(candidates):,} candidates, {len(lost)} lost")
