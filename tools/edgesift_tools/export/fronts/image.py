"""From 8-bit RGB to the network's centred pixels. ONNX can resize as Pillow does; TFLite has no antialiasing."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import onnx
from PIL import Image

from edgesift_proto.arrays import Array
from edgesift_proto.kinds.image import ImageInput, Pixels, Thumbnail
from edgesift_tools.export.chain import Chain, OnnxNodes
from edgesift_tools.export.fronts.base import Front
from edgesift_tools.export.vectors import Example, spread_out

FIT_ONNX = "fit.onnx"

_ANY_SIZE = (1, "height", "width", 3)
_SMOOTH = {"antialias": 1, "exclude_outside": 1}
_CUBIC = _SMOOTH | {"mode": "cubic", "cubic_coeff_a": -0.5}
# ONNX has no Lanczos filter, and the cubic one is nearest to it.
_RESAMPLING: dict[str, dict[str, Any]] = {
    "nearest": {"mode": "nearest", "nearest_mode": "round_prefer_ceil"},
    "bilinear": _SMOOTH | {"mode": "linear"},
    "bicubic": _CUBIC,
    "lanczos": _CUBIC,
}
_PATTERN_ROWS = 37


class ImageFront(Front):
    opset: ClassVar[int] = 18

    def __init__(self, spec: ImageInput, features: Thumbnail) -> None:
        self._spec, self._size = spec, (features.width, features.height)

    def chain(self) -> Chain:
        chain = Chain("pixels", "uint8", (1, *self._size[::-1], 3))
        chain.nodes = OnnxNodes()
        chain.name = self._resize(chain.nodes, *self._size)
        chain.to_float()
        chain.add(-128)
        chain.multiply(1 / 64)
        return chain

    def inputs(self, clean: Any, *, fixed_size: bool) -> Iterable[Array]:
        if fixed_size:
            clean = self._spec.view(clean, *self._size)
        elif isinstance(clean, Pixels):
            clean = np.asarray(clean.array)[..., :: -1 if clean.order == "bgr" else 1]
        return [np.ascontiguousarray(clean)[None]]

    def examples(self, steps_over: Callable[[Any], float]) -> list[Example]:
        """Those of the filter's own size suit both files. A smaller and a larger one try the ONNX file's resizing."""
        width, height = self._size
        knobs = np.random.default_rng(1).random((2, 48))
        others = [(width // 2 + 5, height // 3 + 4), (2 * width + 7, 3 * height // 2)]
        return [*spread_out(partial(_waves, self._size), steps_over), *map(_waves, others, knobs)]

    def other_files(self) -> dict[str, bytes]:
        """The graph with which a client shrinks a candidate to the cloud model's size before it is sent."""
        nodes = OnnxNodes()
        self._resize(nodes, self._spec.width, self._spec.height)
        nodes.gives("fitted", "uint8", (1, self._spec.height, self._spec.width, 3))
        model = onnx.helper.make_model_gen_version(
            nodes.graph, opset_imports=[onnx.helper.make_opsetid("", self.opset)]
        )
        return {FIT_ONNX: model.SerializeToString()}

    def _resize(self, nodes: OnnxNodes, width: int, height: int) -> str:
        """As `ImageInput.view`, but a crop's edges are rounded to whole pixels."""
        spec, pixels = self._spec, nodes.takes("pixels", "uint8", _ANY_SIZE)
        if spec.crop is not None:
            wanted = np.array([spec.height, spec.width], np.float32)
            sides = nodes.add("Shape", pixels, start=1, end=3)
            lengths = nodes.add("Cast", sides, to=onnx.TensorProto.FLOAT)
            scale = nodes.add("ReduceMin", nodes.add("Div", lengths, wanted))
            kept = nodes.add("Max", nodes.add("Mul", scale, wanted * np.float32(spec.crop)), np.float32(1.5))
            margins = nodes.add(
                "Round", nodes.add("Div", nodes.add("Relu", nodes.add("Sub", lengths, kept)), np.float32(2))
            )
            starts = nodes.add("Cast", margins, to=onnx.TensorProto.INT64)
            pixels = nodes.add("Slice", pixels, starts, nodes.add("Sub", sides, starts), [1, 2])
        return nodes.add("Resize", pixels, "", "", [1, height, width, 3], **_RESAMPLING[spec.resample])


def _waves(size: tuple[int, int], knobs: Array) -> Example:
    """Five coloured waves on a coloured ground, in a band of rows that repeats down the picture."""
    width, height = size
    rows = min(height, _PATTERN_ROWS)
    down, across = np.ogrid[0 : 1 : rows * 1j, 0 : 1 : width * 1j]
    band = np.zeros((rows, width, 3)) + knobs[-3:]
    for turns_down, turns_across, phase, sharpness, *colour in knobs[:35].reshape(5, 7):
        wave = np.sin(2 * np.pi * (round(6 * turns_down - 3) * down + 12 * turns_across**3 * across + phase))
        band += np.tanh(wave * (0.3 + 6 * sharpness**2))[..., None] * (np.array(colour) - 0.5) * 0.6
    pattern = np.rint(band.clip(0, 1) * 255).astype(np.uint8)
    return Example(Image.fromarray(np.resize(pattern, (height, width, 3))), pattern, (1, height, width, 3))
