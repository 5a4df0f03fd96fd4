import json
import subprocess
import sys
import types

import av
import numpy as np
import pytest
import soundfile

from made_up import picture, recording

WORDS = [(1, "rise"), (3, "low"), (65, "fall")]


@pytest.fixture
def long_file(tmp_path):
    soundfile.write(tmp_path / "long.flac", recording(WORDS, 70, 22_050), 22_050)
    return tmp_path / "long.flac"


def test_a_long_recording_gives_its_events_with_their_times(cli, sound_bundle, sound_server, long_file):
    status, output, _ = cli("run", sound_bundle, long_file, "--server", sound_server, "--json")
    rise, fall = map(json.loads, output.splitlines())
    assert (status, rise["label"], fall["label"], fall["key"]) == (0, "rise", "fall", str(long_file))
    assert fall["start"] < 65.25 < fall["end"]
    assert [" 0:01:0" in line for line in cli("run", sound_bundle, long_file)[1].splitlines()] == [False, True]
    assert json.loads(cli("run", sound_bundle, long_file, "--whole", "--json")[1])["start"] is None


def test_raw_pcm_is_read_from_standard_input(cli, sound_bundle, sound_server):
    pcm = (np.repeat(recording(WORDS[:2], 5, 8000), 2) * 32767).astype("<i2").tobytes()
    words = [sys.executable, "-c", "from edgesift_tools.cli import main; main()", "run", sound_bundle, "-", "--json"]
    options = ["--sample-rate", "8000", "--channels", "2", "--server", sound_server]
    assert json.loads(subprocess.run([*words, *options], input=pcm, stdout=subprocess.PIPE).stdout)["label"] == "rise"
    status, _, error = cli("run", sound_bundle, "-")
    assert (status, "--sample-rate" in error) == (1, True)


def test_a_video_gives_an_event_for_each_appearance(cli, picture_bundle, picture_server, tmp_path):
    with av.open(tmp_path / "yard.mp4", "w") as video:
        track = video.add_stream("mpeg4", rate=10, width=96, height=64, bit_rate=10**6)
        for name in np.repeat(["10", "ant", "10", "zebra"], 10):
            video.mux(track.encode(av.VideoFrame.from_image(picture(name, size=(96, 64)))))
        video.mux(track.encode())
    (tmp_path / "broken.mp4").write_bytes(b"junk")
    status, output, _ = cli("run", picture_bundle, tmp_path, "--server", picture_server, "--json")
    broken, *events = map(json.loads, output.splitlines())
    assert (status, broken["status"]) == (1, "failed")
    assert [(event["label"], event["start"]) for event in events] == [("ant", 1), ("zebra", 3)]


def test_the_microphone_example_prints_what_it_hears(example, sound_bundle, sound_server, monkeypatch):
    class Microphone:
        samplerate = 48_000

        def __init__(self, **_):
            self.chunks = np.split(recording(WORDS[:2], 4, self.samplerate)[:, None], 50)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def read(self, frames):
            if not self.chunks:
                raise KeyboardInterrupt
            return self.chunks.pop(0), False

    monkeypatch.setitem(sys.modules, "sounddevice", types.SimpleNamespace(InputStream=Microphone))
    (line,) = example("microphone.py", sound_bundle, sound_server)
    assert "rise" in line
