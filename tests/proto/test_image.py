import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgesift import Pixels, SampleError
from edgesift_proto.kinds.image import ImageInput
from edgesift_proto.v1 import inference_pb2 as pb
from made_up import picture

SPEC = ImageInput(24, 16)
CLEAN = picture("zebra")
PIXELS = np.asarray(CLEAN)


def tensor(sample, spec=SPEC):
    return spec.windows(spec.decode(sample))


def encoded(image, container="PNG", **settings):
    file = io.BytesIO()
    image.save(file, container, **settings)
    return file.getvalue()


STORED_AS = {
    2: PIXELS[:, ::-1],
    3: PIXELS[::-1, ::-1],
    4: PIXELS[::-1],
    5: PIXELS.transpose(1, 0, 2),
    6: np.rot90(PIXELS),
    7: PIXELS[::-1, ::-1].transpose(1, 0, 2),
    8: np.rot90(PIXELS, -1),
}


@pytest.mark.parametrize("container", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_exif_orientation_gives_the_upright_tensor(orientation, container):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(Image.fromarray(STORED_AS[orientation]), container, exif=exif, lossless=True)
    for found in (tensor(file), tensor(Image.open(io.BytesIO(file))), SPEC.unpack(pb.Sample(media=file))):
        np.testing.assert_array_equal(found, tensor(CLEAN))


def test_files_arrays_and_views_give_one_tensor(tmp_path):
    CLEAN.save(tmp_path / "a.png")
    opaque = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)])
    for sample in (
        tmp_path / "a.png",
        str(tmp_path / "a.png"),
        Pixels(PIXELS),
        Pixels(PIXELS[..., ::-1], order="bgr"),
        Pixels(opaque[..., [2, 1, 0, 3]], order="bgr"),
        Pixels(np.repeat(PIXELS, 2, axis=1)[:, ::2]),
        Pixels(np.asfortranarray(PIXELS)),
        Pixels(PIXELS / 255),
        Pixels(PIXELS.astype(np.uint16) * 257),
        encoded(CLEAN.convert("RGBA")),
        encoded(CLEAN.convert("CMYK"), "TIFF"),
    ):
        np.testing.assert_array_equal(tensor(sample), tensor(CLEAN))


def test_greys_of_any_depth_and_palettes():
    grey = CLEAN.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    for sample in (encoded(deep), encoded(deep, "TIFF"), encoded(grey.convert("LA")), encoded(grey, "GIF")):
        np.testing.assert_array_equal(tensor(sample), tensor(grey.convert("RGB")))


def test_what_hides_under_transparency_does_not_count():
    hidden = CLEAN.convert("RGBA")
    hidden.putalpha(0)
    assert (tensor(encoded(hidden)) == 255).all()


def test_a_crop_is_centred_and_made_only_once():
    spec = ImageInput(16, 16, crop=0.5)
    framed = np.zeros((64, 96, 3), np.uint8)
    framed[14:50, 30:66] = np.linspace(100, 200, 36)[:, None]
    sent = tensor(Pixels(framed), spec)
    assert sent.min() >= 100
    assert np.abs(spec.unpack(spec.pack(spec.decode(Pixels(framed)))).astype(int) - sent).max() <= 3


def test_photos_leave_without_their_metadata():
    exif = Image.Exif()
    exif[0x010F] = "secret camera"
    file = encoded(CLEAN.resize((24, 16)), "JPEG", exif=exif, comment="secret place")
    assert b"secret" not in SPEC.pack(SPEC.decode(file)).media


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (Pixels(np.full((4, 4, 3), np.nan)), "NaN"),
        (Pixels(PIXELS.astype(float)), "from 0 to 1"),
        (Pixels(PIXELS.transpose(2, 0, 1)), "height, width"),
        (Pixels(PIXELS, order="grb"), "channel order"),
        (PIXELS, "Pixels\\(array\\)"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not a picture"),
        (encoded(CLEAN)[:500], "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pictures_are_refused_with_the_cause(sample, cause):
    with pytest.raises(SampleError, match=cause):
        SPEC.decode(sample)


def test_a_small_file_that_expands_hugely_is_refused_unread():
    with pytest.raises(SampleError, match="8000x8000"):
        SPEC.unpack(pb.Sample(media=encoded(Image.new("1", (8000, 8000)))))


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    st.sampled_from(["PNG", "JPEG", "WEBP", "TIFF", "GIF"]), st.integers(0, 600), st.binary(max_size=8), st.booleans()
)
def test_damaged_files_give_a_tensor_or_a_sample_error(container, at, junk, truncate):
    whole = encoded(CLEAN, container)
    try:
        windows = SPEC.unpack(pb.Sample(media=whole[:at] + junk + (b"" if truncate else whole[at + len(junk) :])))
    except SampleError as error:
        assert str(error)
    else:
        assert windows.shape == (1, 16, 24, 3)
