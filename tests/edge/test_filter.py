import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from edgesift import Audio, Filter, Pixels, RuntimeUnusableError, SampleError
from edgesift_edge.features import featurizer
from edgesift_proto.bundle import write_manifests
from made_up import SHAPES, SOUNDS, picture, sound

RUNTIMES = ["litert", "onnx"]


def forwards(gate, sample):
    return gate.score(sample) >= gate.threshold


def test_runtimes_give_the_same_scores(sound_bundle, picture_bundle):
    clips = [Audio(sound(name, seed), 16_000) for name in SOUNDS for seed in range(9000, 9010)]
    photos = [picture(name, seed) for name in SHAPES for seed in range(9000, 9010)]
    for bundle, samples in ((sound_bundle, clips), (picture_bundle, photos)):
        first, second = ([gate.score(each) for each in samples] for gate in (Filter(bundle, name) for name in RUNTIMES))
        assert first == second
        assert len(set(first)) > 10
        assert min(first[:20]) > max(first[20:])


@pytest.mark.parametrize(
    ("rate", "channels", "container", "subtype"),
    [
        (48_000, 2, "WAV", "PCM_24"),
        (44_100, 1, "WAV", "FLOAT"),
        (22_050, 6, "FLAC", "PCM_16"),
        (16_000, 1, "WAV", "PCM_U8"),
        (32_000, 2, "OGG", "VORBIS"),
        (48_000, 1, "OGG", "OPUS"),
        (44_100, 2, "MP3", "MPEG_LAYER_III"),
    ],
)
def test_audio_in_any_form_scores_as_its_clean_twin(sound_bundle, rate, channels, container, subtype):
    gate = Filter(sound_bundle)
    for name in ("rise", "low"):
        file, written, twin = io.BytesIO(), sound(name, rate=rate), sound(name)
        if subtype == "PCM_U8":  # its rounding is a hiss that the filter hears, so the twin has it too
            written = twin = np.rint(twin * 128) / 128
        soundfile.write(file, np.tile(written[:, None], channels), rate, subtype, format=container)
        assert gate.score(file.getvalue()) == pytest.approx(gate.score(Audio(twin, 16_000)), abs=0.75)


def test_nothing_past_the_first_window_is_ignored(sound_bundle):
    gate = Filter(sound_bundle)
    quiet = np.zeros(25 * 16_000, np.float32)
    assert not forwards(gate, Audio(quiet, 16_000))
    assert gate.score(Audio(np.concatenate([quiet, sound("rise")]), 16_000)) >= gate.score(Audio(sound("rise"), 16_000))


@pytest.mark.parametrize("length", [1, 8_000, 8_001, 166_400, 168_000, 168_001, 400_000])
def test_long_clips_give_the_windows_that_each_would_alone(sound_bundle, length):
    manifest = Filter(sound_bundle).manifest
    features = featurizer(manifest.input, manifest.features)
    clip = np.random.default_rng(0).uniform(-1, 1, length).astype(np.float32)
    starts = range(0, max(0, length - 8_000) + 1_600, 1_600)
    alone = [next(features(clip[start : start + 8_000])) for start in starts]
    np.testing.assert_allclose(list(features(clip)), alone, atol=1e-4)


def test_silence_noise_and_blank_frames_are_rejected(sound_bundle, picture_bundle):
    random = np.random.default_rng(5)
    gate = Filter(sound_bundle)
    assert not any(forwards(gate, Audio(random.uniform(-level, level, 16_000), 16_000)) for level in (0, 0.001, 0.1, 1))
    gate = Filter(picture_bundle)
    frames = [np.full((90, 160, 3), level, np.uint8) for level in (0, 128, 255)]
    assert not any(forwards(gate, Pixels(frame)) for frame in [*frames, random.integers(0, 256, (32, 48, 3), np.uint8)])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_input_far_past_its_range_saturates(picture_bundle, runtime):
    run = Filter(picture_bundle, runtime).score_features
    signs = np.sign(np.random.default_rng(0).standard_normal((16, 24, 3))).astype(np.float32)
    assert run(20 * signs) == run(2000 * signs) == run(np.where(signs > 0, 127 / 64, -2).astype(np.float32))


def test_nan_is_an_error_and_never_filtered(sound_bundle, picture_bundle):
    with pytest.raises(SampleError):
        Filter(sound_bundle).score(Audio(np.full(8_000, np.nan), 16_000))
    with pytest.raises(SampleError):
        Filter(picture_bundle).score(Pixels(np.full((8, 8, 3), np.nan)))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_eight_threads_get_the_scores_of_a_serial_run(sound_bundle, runtime):
    gate = Filter(sound_bundle, runtime)
    clips = [Audio(sound(name, seed), 16_000) for seed in range(20) for name in SOUNDS]
    extreme = Audio(np.resize(np.float32([1, -1]), 8_000), 16_000)
    with ThreadPoolExecutor(8) as pool:
        scores = list(pool.map(gate.score, [each for clip in clips for each in (clip, extreme)] * 3))
    assert scores[::2] == [gate.score(clip) for clip in clips] * 3


def test_a_runtime_that_is_off_refuses_to_load(bundle_copy):
    manifest = Filter(bundle_copy).manifest
    assert len({probe.score for probe in manifest.probes}) > 1

    def shift(steps):
        probes = tuple(replace(probe, score=probe.score + steps * manifest.score_step) for probe in manifest.probes)
        write_manifests(bundle_copy, replace(manifest, probes=probes), None)

    shift(manifest.tolerance_steps)
    Filter(bundle_copy)
    shift(manifest.tolerance_steps + 1)
    with pytest.raises(RuntimeUnusableError, match="steps off"):
        Filter(bundle_copy)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_file_that_the_runtime_cannot_load_fails_construction(bundle_copy, runtime):
    manifest = Filter(bundle_copy).manifest
    for name in ("filter.tflite", "filter.onnx"):
        (bundle_copy / "device" / name).write_bytes(b"junk" * 100)
    write_manifests(bundle_copy, manifest, None)
    with pytest.raises(RuntimeUnusableError, match="cannot"):
        Filter(bundle_copy, runtime)


def test_an_unknown_runtime_suggests_the_near_one(picture_bundle):
    with pytest.raises(RuntimeUnusableError, match="did you mean 'onnx'"):
        Filter(picture_bundle, "onxx")
