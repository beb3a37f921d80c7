"""Decodes the pages of an image file into arrays, through Pillow."""

from __future__ import annotations

import io
from typing import Any, Iterator, NamedTuple

from envdoctor.labels.files.base import reading
from envdoctor.labels.files.libraries import libraries
from envdoctor.parse.text import Unreadable

_SMALL_FILE = 1 << 16
_PIXELS_IN_A_STRIP = 1 << 18  # So few that they stay in the processor's cache.
# For a mode, the one in which Pillow holds it in memory, and the type of a pixel there.
_LAYOUTS = {"L": ("L", "u1"), "P": ("P", "u1"), "RGB": ("RGBX", "<u4")}


class Page(NamedTuple):
    """One decoded picture."""

    pixels: Any
    """An array with a number for each pixel. A palette's indices are its numbers."""
    is_rgb: bool
    """The lowest three bytes of a number are then red, green and blue."""

    def strips(self) -> Iterator[tuple[int, Any]]:
        """Yield the pixels in flat pieces, each after the count of those before it."""
        flat = self.pixels.reshape(-1)
        for offset in range(0, flat.size, _PIXELS_IN_A_STRIP):
            yield offset, flat[offset : offset + _PIXELS_IN_A_STRIP]

    def position(self, index: int) -> tuple[int, int]:
        """Return the row and the column of the pixel that so many come before."""
        return divmod(index, int(self.pixels.shape[1]))


class Decoder:
    """Decodes images, with the libraries that it takes."""

    def __init__(self) -> None:
        self._pillow, self.numpy = libraries("reading masks", "PIL.Image", "numpy")

    def pages(self, path: str) -> Iterator[Page]:
        """Yield each page of a file. Raise CannotScan if it is damaged."""
        with reading(path), open(path, "rb") as file:
            start = file.read(_SMALL_FILE)
            try:
                # Pillow asks a file for its position again and again, each time a system call.
                image = self._pillow.open(io.BytesIO(start) if len(start) < _SMALL_FILE else file)
                count = getattr(image, "n_frames", 1)
                if image.format == "PNG" and count == 1 and image.mode in _LAYOUTS and image.tile:
                    yield self._decode_in_place(image)
                    return
                for number in range(count):
                    image.seek(number)
                    yield self._decode_and_copy(image)
            except Exception as error:  # Pillow's decoders raise errors of many types.
                is_unknown = isinstance(error, getattr(self._pillow, "UnidentifiedImageError", ()))
                cause = "Pillow does not know its format" if is_unknown else error
                raise Unreadable(f"cannot be decoded as an image: {cause}") from error

    def _decode_in_place(self, image: Any) -> Page:
        """Have Pillow decode into an array, as a copy would add a tenth to the time."""
        mode, pixel = _LAYOUTS[image.mode]
        pixels = self.numpy.zeros((image.height, image.width), pixel)
        image.im = memory = self._pillow.frombuffer(mode, image.size, pixels, "raw", mode, 0, 1).im
        image.load()
        if image.im is not memory:  # Before Pillow 11, it takes new memory for RGB.
            return self._decode_and_copy(image)
        return Page(pixels, is_rgb=image.mode == "RGB")

    def _decode_and_copy(self, image: Any) -> Page:
        """Return the current page without its transparency, and any other colour model as RGB."""
        image.load()
        if image.mode in ("LA", "PA"):
            image = image.getchannel(0)
        if len(image.getbands()) == 1:
            return Page(self.numpy.asarray(image), is_rgb=False)
        mode, pixel = _LAYOUTS["RGB"]
        content = (image if image.mode == "RGB" else image.convert("RGB")).tobytes("raw", mode)
        return Page(self.numpy.frombuffer(content, pixel).reshape(image.height, -1), is_rgb=True)
