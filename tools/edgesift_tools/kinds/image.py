"""Photos."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from PIL import Image

from edgesift_proto.arrays import Array
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.kinds.image import ImageInput
from edgesift_proto.limits import MB
from edgesift_proto.manifests import PixelFeed
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds.base import Kind, ModelInput, Preview
from edgesift_tools.options import TeacherOptions
from edgesift_tools.teachers.teacher import Teacher

if TYPE_CHECKING:
    from optuna import Trial

    from edgesift_tools.student.lessons import Lessons, Recipe, Student
    from edgesift_tools.student.training import Trainer

_ENCODER = "microsoft/resnet-50"
_SMALL = ImageInput(64, 64)


class ImageKind(Kind):
    default_max_size = 3 * MB
    most_rows = 20_000
    plain_features_name = "an 8 by 8 thumbnail"

    def content(self, sample: Any) -> bytes:
        return _SMALL.windows(_SMALL.decode(sample)).tobytes()

    def make_teacher(self, train: Dataset, encoder: str | None) -> Teacher:
        from edgesift_tools.teachers.encoders import PictureEncoder
        from edgesift_tools.teachers.transfer import transfer

        model = PictureEncoder(encoder or _ENCODER)
        return transfer(model, encoder or _ENCODER, self.first_windows(model.spec, train), train.rows.label.tolist())

    def own_input(self, declared: ModelInput, options: TeacherOptions, data: Dataset) -> tuple[ImageInput, PixelFeed]:
        shape = declared.single_shape()
        if len(shape) != 3:
            raise EdgesiftError(f"a picture model takes four axes, and the teacher takes {len(shape) + 1}")
        fitting = {layout: shape[axis] for layout, axis in (("nchw", 0), ("nhwc", 2)) if shape[axis] in (1, 3)}
        if options.layout is None and len(fitting) != 1:
            raise EdgesiftError("the teacher's input does not show where its channels are; pass --layout nchw or nhwc")
        layout: Literal["nchw", "nhwc"] = options.layout or ("nchw" if "nchw" in fitting else "nhwc")
        channels, height, width = shape if layout == "nchw" else (shape[2], *shape[:2])
        if options.size and width and height and tuple(options.size) != (width, height):
            raise EdgesiftError(f"the teacher takes {width}x{height} pictures, so --size cannot be another")
        width, height = options.size or (width, height)
        if not width or not height:
            raise EdgesiftError("the teacher takes pictures of any size; pass --size, such as 224x224")
        if not declared.takes_bytes and (options.mean is None or options.std is None):
            raise EdgesiftError(
                "the teacher's file does not say how pixels are scaled; pass --mean and --std (ImageNet's are "
                "0.485,0.456,0.406 and 0.229,0.224,0.225; for values from 0 to 1, pass --mean 0 --std 1)"
            )
        order = options.channel_order or ("gray" if channels == 1 else "rgb")
        mean, std = tuple(options.mean or (0,)), tuple(options.std or (1,))
        if not {len(mean), len(std)} <= {1, 1 if order == "gray" else 3} or min(std) <= 0:
            raise EdgesiftError("--mean and --std need one number, or one for each channel, and --std must be positive")
        if max(map(abs, mean)) > 1 or max(std) > 4:
            raise EdgesiftError("--mean and --std are for pixels that run from 0 to 1; divide them by 255")
        if options.crop is not None and not 0 < options.crop <= 1:
            raise EdgesiftError(f"--crop must be above 0 and at most 1, not {options.crop:g}")
        return ImageInput(width, height, options.crop), PixelFeed(mean, std, layout, order)

    def module_input(self, options: TeacherOptions, data: Dataset) -> tuple[int, ...]:
        if options.size is None:
            raise EdgesiftError("a torch module does not say what it takes; give its picture `size`")
        channels, (width, height) = 1 if options.channel_order == "gray" else 3, options.size
        return (height, width, channels) if options.layout == "nhwc" else (channels, height, width)

    def blanks(self, spec: ImageInput, count: int, random: np.random.Generator) -> Iterator[Array]:
        """Black, white, grey and coloured frames: flat, grainy, or all static."""
        for number in range(count):
            colour = (0, 255, random.uniform(0, 255), random.uniform(0, 255, 3))[number % 4]
            grain = random.choice([0, 10 ** random.uniform(0, 1.3), random.uniform(20, 100)])
            noise = grain * random.standard_normal((spec.height, spec.width, random.choice([1, 3])))
            yield np.clip(np.full(3, colour) + noise, 0, 255).astype(np.uint8)

    def recipe(self, lessons: Lessons, max_size: int) -> Recipe:
        from edgesift_tools.student import photos

        return photos.default_recipe(lessons, max_size)

    def vary(self, recipe: Recipe, trial: Trial) -> dict[str, int]:
        side = recipe.shape["side"]
        return recipe.shape | {"side": trial.suggest_int("side", max(4, side // 2), side * 8 // 7)}

    def train(self, lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
        from edgesift_tools.student import photos

        return photos.train(lessons, recipe, trainer)

    def plain_features(self, spec: ImageInput, window: Array) -> Array:
        return np.asarray(Image.fromarray(window).resize((8, 8), Image.Resampling.BOX)).reshape(-1)

    def preview(self, spec: ImageInput, sample: Any) -> Preview:
        encoded = io.BytesIO()
        picture = spec.view(spec.decode(sample), 160, max(1, 160 * spec.height // spec.width))
        Image.fromarray(np.asarray(picture)).save(encoded, "JPEG", quality=80)
        return Preview("image", "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode())
