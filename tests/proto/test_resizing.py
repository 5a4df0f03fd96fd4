import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from edgesift import Pixels
from edgesift_proto.kinds.image import ImageInput

SPECS = st.builds(
    ImageInput,
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from([None, 1, 0.875, 0.3]),
    st.sampled_from(["nearest", "bilinear", "bicubic", "lanczos"]),
)


@settings(max_examples=300)
@example(ImageInput(224, 224), 1919, 1081, 0)
@given(SPECS, st.integers(1, 400), st.integers(1, 400), st.sampled_from([0, 254]))
def test_an_array_is_resized_to_the_bytes_that_pillow_gives(spec, width, height, darkest):
    values = np.random.default_rng(width).integers(darkest, 256, (height, width, 3), np.uint8)
    expected = spec.windows(Image.fromarray(values))
    assert np.array_equal(spec.windows(spec.decode(Pixels(values))), expected)
    assert np.array_equal(spec.windows(spec.decode(Pixels(values[..., ::-1], "bgr"))), expected)
