from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesift import Audio, EdgesiftError, Filter, Pixels, SampleError
from edgesift_edge.streams.peaks import Peaks
from made_up import RATE, picture, recording, sound

WORDS = [(1.0, "rise"), (2.5, "low"), (4.03, "fall"), (5.5, "high"), (7.26, "rise")]


@pytest.fixture(scope="module")
def gate(sound_bundle):
    return Filter(sound_bundle)


@pytest.fixture(scope="module")
def camera(picture_bundle):
    return Filter(picture_bundle)


def played(stream, chunks):
    return [event for chunk in chunks for event in stream.feed(chunk)] + stream.reset()


@pytest.mark.parametrize("rate", [RATE, 44_100])
def test_each_utterance_is_one_event_with_the_sound_in_its_middle(gate, rate):
    events = played(gate.stream(sample_rate=rate), [recording(WORDS, 9, rate)])
    assert [(event.start + event.end) / 2 for event in events] == pytest.approx([1.25, 4.28, 7.51], abs=0.13)
    assert all(event.score >= gate.threshold for event in events)


def test_an_event_holds_the_audio_of_its_times(gate):
    samples = recording(WORDS, 9)
    events = played(gate.stream(sample_rate=RATE, before=0.7, after=3), np.split(samples, 90))
    assert [round(event.end - event.start, 3) for event in events[:2]] == [4.2, 4.2]
    assert events[-1].end == 9
    for event in events:
        assert np.array_equal(event.sample.samples, samples[round(event.start * RATE) : round(event.end * RATE)])


@given(st.lists(st.integers(0, 4 * 48_000 * 5), max_size=30), st.sampled_from([RATE, 48_000]))
def test_the_chunk_size_changes_no_event(gate, cuts, rate):
    pcm = np.repeat(recording(WORDS, 5, rate) * 32767, 2).astype("<i2")
    whole = played(gate.stream(sample_rate=rate), [pcm.reshape(-1, 2)])
    ends = [0, *sorted(cuts), None]
    chunks = [pcm.tobytes()[start:end] for start, end in pairwise(ends)]
    assert played(gate.stream(sample_rate=rate, channels=2), chunks) == whole != []


def test_a_stream_scores_as_the_certified_filter_does(gate):
    samples = recording(WORDS[:1], 3)
    (event,) = played(gate.stream(sample_rate=RATE), [samples])
    assert event.score == pytest.approx(gate.score(Audio(samples, RATE)), abs=gate.manifest.score_step)


def test_a_keyword_a_reset_and_silence_are_one_event(gate):
    stream = gate.stream(sample_rate=RATE)
    assert len(stream.feed(sound("rise")) + stream.reset()) == 1
    assert played(stream, [np.zeros(3 * RATE, np.int16)]) == stream.reset() == []
    (later,) = played(stream, [sound("fall")])
    assert 3.5 <= later.start < later.end <= 4


def test_a_driver_may_reuse_its_buffer(gate):
    samples, buffer = recording(WORDS, 9), np.empty(1280, np.float32)
    stream, events = gate.stream(sample_rate=RATE), []
    for chunk in samples[: len(samples) // 1280 * 1280].reshape(-1, 1280):
        buffer[:] = chunk
        events += stream.feed(buffer)
        buffer[:] = 0
    assert events == played(gate.stream(sample_rate=RATE), [samples])
    assert all(np.abs(event.sample.samples).max() > 0.05 for event in events)


def test_bad_chunks_and_options_are_named_and_the_stream_goes_on(gate):
    stream = gate.stream(sample_rate=RATE)
    for chunk, cause in ((np.full(9, np.nan), "NaN"), ("clip.wav", "must be"), (Audio([0.0], 8000), "opened")):
        with pytest.raises(SampleError, match=cause):
            stream.feed(chunk)
    assert len(played(stream, [recording(WORDS[:1], 3)])) == 1
    for options, cause in (
        ({}, "sample_rate"),
        ({"sample_rate": 0}, "rate"),
        ({"sample_rate": RATE, "after": 99}, "after"),
    ):
        with pytest.raises(EdgesiftError, match=cause):
            gate.stream(**options)


@given(st.lists(st.integers(-8, 8), max_size=200))
def test_no_candidate_is_far_from_a_peak_and_no_peak_is_late(scores):
    peaks, found = Peaks(0, 10), []
    for decision, score in enumerate(scores):
        if peak := peaks.add(decision, score):
            assert decision - peak.decision == 6
            found.append(peak)
    found += filter(None, [peaks.finish()])
    assert bool(found) == (max(scores, default=-1) >= 0)
    if found:
        assert max(peak.score for peak in found) == max(scores)


def test_two_words_a_second_apart_are_two_peaks():
    peaks = Peaks(0, 10)
    scores = [-5] + [3] * 9 + [-1] + [8] * 9 + [-5] * 9
    assert [peak.decision for peak in filter(None, map(peaks.add, range(99), scores))] == [5, 15]


def frame(name, seed=0):
    return Pixels(np.array(picture(name, seed, size=(192, 128))))


def test_a_run_of_frames_is_one_event_with_its_best_frame(camera):
    run = [frame("ant", seed) for seed in range(6)]
    frames = [frame("10")] * 5 + run[:3] + [frame("10")] + run[3:] + [frame("10")] * 8 + [frame("zebra")]
    first, second = played(camera.stream(), frames)
    best = max(run, key=camera.score)
    assert (first.start, first.end, first.score) == (pytest.approx(0.5), pytest.approx(1.1), camera.score(best))
    assert np.array_equal(first.sample.array, best.array)
    assert first.sample.array is not best.array
    assert second.start == pytest.approx(2)


def test_grain_is_skipped_and_slow_change_is_noticed(camera):
    random, stream = np.random.default_rng(0), camera.stream()
    empty, full = (frame(name).array.astype(float) for name in ("10", "ant"))
    assert (
        played(stream, [Pixels((empty + random.normal(0, 2, empty.shape)).astype(np.uint8)) for _ in range(40)]) == []
    )
    assert stream.skipped == 39
    fade = [Pixels((empty + (full - empty) * share).astype(np.uint8)) for share in np.linspace(0, 1, 200)]
    (event,) = played(camera.stream(longest=60), fade)
    first = next(at for at, each in enumerate(fade) if camera.score(each) >= camera.threshold)
    assert first / 10 <= event.start + 1e-6 <= first / 10 + 1.5


def test_what_stays_is_one_event_and_what_joins_it_is_another(camera):
    stream, parked = camera.stream(longest=2), picture("ant", 1)
    assert len([event for _ in range(300) for event in stream.feed(parked)]) == 1
    assert len(played(stream, [picture("zebra")])) == 1


def test_frames_far_apart_in_time_are_events_of_their_own(camera):
    stream = camera.stream()
    events = [event for seed in range(3) for event in stream.feed(frame("ant", seed), 60.0 * seed)] + stream.reset()
    assert [event.start for event in events] == [0, 60, 120]
