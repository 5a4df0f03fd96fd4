"""Photos: any orientation, depth and colour mode becomes upright 8-bit RGB, resized in one way."""

import io
import struct
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from edgesift_proto import limits
from edgesift_proto.arrays import Array
from edgesift_proto.errors import SampleError
from edgesift_proto.kinds.base import Features, Input, Payload, open_media
from edgesift_proto.resizing import resize_array, resize_image
from edgesift_proto.v1 import inference_pb2 as pb

# Pillow's other formats include some that start outside programs (EPS), which no sample may do.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
_DECODER_FAULTS = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error, Image.DecompressionBombError)


@dataclass(frozen=True)
class Pixels:
    """A picture in memory, as `[height, width]` or `[height, width, 1, 3 or 4]`: uint8, uint16, or floats from 0 to 1.

    OpenCV's arrays need `order="bgr"`.
    """

    array: ArrayLike
    order: Literal["rgb", "bgr"] = "rgb"


# A decoded picture. `Pixels` here holds contiguous bytes in three channels, and may still be the caller's memory.
Picture = Image.Image | Pixels


class Thumbnail(Features, frozen=True, tag="thumbnail"):
    """The view that the cloud model has, at the filter's own size, as RGB values from -2 to 2."""

    width: int
    height: int


class ImageInput(Input, frozen=True, tag="image"):
    width: int
    height: int
    # None stretches the whole picture to the size. A number takes the largest centred box of the model's
    # shape, and keeps that share of its sides.
    crop: float | None = None
    resample: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    payload: Payload = Payload("jpeg", 90)

    wire_field: ClassVar[str] = "media"

    def decode(self, sample: object, max_pixels: int = limits.PIXELS) -> Picture:
        if isinstance(sample, Pixels):
            return _from_pixels(sample, max_pixels)
        try:
            name = "the picture"
            if isinstance(sample, Image.Image):
                return _to_rgb(sample, max_pixels)
            file, name = open_media(sample, "Pixels(array) or a Pillow image")
            with file:
                return _to_rgb(Image.open(file, formats=_FORMATS), max_pixels)
        except UnidentifiedImageError as error:
            raise SampleError(f"{name} is not a picture in a known format ({', '.join(_FORMATS)})") from error
        except _DECODER_FAULTS as error:
            raise SampleError(f"cannot read {name}: {error}") from error

    def view(self, picture: Picture, width: int, height: int) -> Image.Image:
        """The part of the picture that the model looks at, in the given size."""
        right, bottom = _size_of(picture)
        left = top = 0.0
        if self.crop is not None:
            scale = self.crop * min(right / self.width, bottom / self.height)
            left, top = max(0.0, (right - scale * self.width) / 2), max(0.0, (bottom - scale * self.height) / 2)
        box = (left, top, right - left, bottom - top)
        if isinstance(picture, Pixels):
            return resize_array(np.asarray(picture.array), picture.order.upper(), (width, height), self.resample, box)
        return resize_image(picture, (width, height), self.resample, box)

    def windows(self, clean: Picture) -> Array:
        return np.asarray(self.view(clean, self.width, self.height))[None]

    def payloads(self) -> list[Payload]:
        lossy = (Payload(format, quality) for format in ("jpeg", "webp") for quality in (95, 90, 80, 65))
        return [Payload("webp"), *lossy]

    def pack(self, clean: Picture) -> pb.Sample:
        return self.pack_window(self.windows(clean)[0])

    def pack_window(self, window: Array) -> pb.Sample:
        encoded = io.BytesIO()
        # A picture made from bare pixels carries no location, comment or other metadata.
        bare = Image.fromarray(window)
        quality = self.payload.quality
        bare.save(encoded, self.payload.format, quality=quality or 0, lossless=quality is None, optimize=True)
        return pb.Sample(media=encoded.getvalue(), fitted=True)

    def as_given(self, message: pb.Sample) -> object:
        """A picture that is cropped already gets a border for the crop to take."""
        if not (message.fitted and self.crop):
            return message.media
        pixels = self._unpack(message)[0]
        rows, columns = (round(side * (1 / self.crop - 1) / 2) for side in pixels.shape[:2])
        return Pixels(np.pad(pixels, ((rows, rows), (columns, columns), (0, 0)), "edge"))

    def _unpack(self, message: pb.Sample) -> Array:
        picture = self.decode(message.media, limits.SENT_PIXELS)
        if message.fitted and _size_of(picture) == (self.width, self.height):
            return np.asarray(picture)[None]
        return self.windows(picture)


def _size_of(picture: Picture) -> tuple[int, int]:
    if isinstance(picture, Image.Image):
        return picture.size
    height, width, _ = np.shape(picture.array)
    return width, height


def _check_size(width: int, height: int, max_pixels: int) -> None:
    if not 0 < width * height <= max_pixels:
        raise SampleError(f"the picture is {width}x{height}; it must have 1 to {max_pixels:,} pixels")


def _from_pixels(pixels: Pixels, max_pixels: int) -> Picture:
    if pixels.order not in ("rgb", "bgr"):
        raise SampleError(f"the channel order must be 'rgb' or 'bgr', not {pixels.order!r}")
    try:
        values = np.asarray(pixels.array)
    except (TypeError, ValueError) as error:
        raise SampleError(f"the pixels are not an array: {error}") from error
    if values.ndim == 2:
        values = values[..., None]
    if values.ndim != 3 or values.shape[2] not in (1, 3, 4) or not values.size:
        raise SampleError(f"pixels must be [height, width] or [height, width, 1, 3 or 4], not {list(values.shape)}")
    height, width, channels = values.shape
    _check_size(width, height, max_pixels)
    values = np.ascontiguousarray(_to_bytes(values))
    if channels == 3:
        return Pixels(values, pixels.order)
    mode = "L" if channels == 1 else "RGBA"
    stored = mode.replace("RGB", pixels.order.upper())
    return _to_rgb(Image.frombytes(mode, (width, height), values.data, "raw", stored), max_pixels)


def _to_bytes(values: Array) -> Array:
    if values.dtype == np.uint8:
        return values
    if values.dtype.name == "uint16":
        return np.asarray(values >> 8, np.uint8)
    if values.dtype.kind != "f":
        raise SampleError(f"pixels must be uint8, uint16 or floats from 0 to 1, not {values.dtype}")
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise SampleError("the pixels hold NaN or infinite values")
    if low < -0.1 or high > 1.1:
        raise SampleError(
            f"float pixels must lie from 0 to 1, but go from {low:g} to {high:g}; pass uint8 or scale them"
        )
    return np.asarray(np.rint(np.clip(values, 0, 1) * 255), np.uint8)


def _to_rgb(picture: Image.Image, max_pixels: int) -> Image.Image:
    _check_size(*picture.size, max_pixels)
    picture.load()
    if picture.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):  # Pillow would clip deep greys to white
        values = np.asarray(picture)
        picture = Image.fromarray(_to_bytes(values if picture.mode == "F" else values.clip(0, 65535).astype(np.uint16)))
    if picture.has_transparency_data:  # as a viewer shows it: on white
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
