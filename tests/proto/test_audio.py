import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from edgesift import Audio, SampleError
from edgesift_proto.kinds.audio import AudioInput
from edgesift_proto.v1 import inference_pb2 as pb
from made_up import sound

SPEC = AudioInput(16_000, 8_000)
CLEAN = sound("rise")


def encoded(samples, rate=16_000, **settings):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, **{"format": "WAV"} | settings)
    return file.getvalue()


@pytest.mark.parametrize(
    "samples",
    [
        CLEAN.astype(np.float64),
        np.rint(CLEAN * 32768).astype(np.int16),
        np.rint(CLEAN * 32768).astype(">i2"),
        np.rint(CLEAN.astype(float) * 2**31).astype(np.int32),
        np.stack([CLEAN, CLEAN], 1),
        np.stack([CLEAN, CLEAN]),
        np.repeat(CLEAN, 2)[::2],
        CLEAN.tolist(),
    ],
)
def test_arrays_of_any_type_and_layout_give_the_clean_clip(samples):
    np.testing.assert_allclose(SPEC.decode(Audio(samples, 16_000)), CLEAN, atol=2e-5)


def test_unsigned_bytes_are_centred():
    assert SPEC.decode(Audio(np.array([0, 128, 192], np.uint8), 16_000)).tolist() == [-1, 0, 0.5]


@pytest.mark.parametrize("rate", [8_000, 22_050, 44_100, 48_000])
def test_a_file_and_an_array_are_resampled_alike(rate):
    samples = sound("rise", rate=rate)
    from_file = SPEC.decode(encoded(samples, rate, subtype="FLOAT"))
    np.testing.assert_allclose(from_file, SPEC.decode(Audio(samples, rate)), atol=1e-6)
    np.testing.assert_allclose(from_file[200:-200], CLEAN[200:-200], atol=0.01)


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (Audio(CLEAN * 32767, 16_000), "from -1 to 1"),
        (encoded(CLEAN * 32767, subtype="FLOAT"), "from -1 to 1"),
        (Audio(np.array([0, np.nan]), 16_000), "NaN"),
        (Audio(np.zeros(0), 16_000), "empty"),
        (Audio(np.zeros(9, np.int64), 16_000), "int64"),
        (Audio(np.zeros((2, 2, 2)), 16_000), "frames, channels"),
        (Audio(CLEAN, 16), "sample rate"),
        (CLEAN, "Audio\\(samples, sample_rate\\)"),
        (b"not audio", "cannot read"),
        ("no/such.wav", "cannot open no/such.wav"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_audio_is_refused_with_the_cause(sample, cause):
    with pytest.raises(SampleError, match=cause):
        SPEC.decode(sample)


@given(st.integers(1, 40_000))
def test_windows_reach_the_last_sample(length):
    clip = np.zeros(length, np.float32)
    clip[-1] = 1
    windows = SPEC.windows(clip)
    assert windows.shape[1] == 8_000
    assert windows[-1].sum() == 1


def test_what_is_sent_is_what_is_received():
    clip = SPEC.decode(encoded(CLEAN))
    np.testing.assert_array_equal(SPEC.unpack(SPEC.pack(clip)), SPEC.windows(clip))


def test_a_small_file_that_expands_hugely_is_refused_unread():
    silence = encoded(np.zeros(200 * 16_000), format="FLAC")
    with pytest.raises(SampleError, match="limit is 120 s"):
        SPEC.unpack(pb.Sample(media=silence))


@given(st.sampled_from(["WAV", "FLAC", "OGG"]), st.integers(0, 3000), st.binary(max_size=8), st.booleans())
def test_damaged_files_give_a_clip_or_a_sample_error(container, at, junk, truncate):
    whole = encoded(CLEAN, format=container)
    try:
        windows = SPEC.unpack(pb.Sample(media=whole[:at] + junk + (b"" if truncate else whole[at + len(junk) :])))
    except SampleError as error:
        assert str(error)
    else:
        assert np.isfinite(windows).all()
