"""Reads masks through Pillow, on all cores. Pillow and NumPy let other threads run as they work."""

from __future__ import annotations

import collections
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, Generator, Iterator, Sequence, Tuple

from envdoctor.host.this_process import usable_cores
from envdoctor.labels.blocks import Block, Colour, Place, Sighting, Value
from envdoctor.labels.files import arrays
from envdoctor.labels.files.base import reading
from envdoctor.labels.files.libraries import libraries
from envdoctor.labels.report import PLACES_KEPT
from envdoctor.parse.text import Unreadable

_PURPOSE = "reading masks"
_MOST_COLOURS = 4096
_WAITING_FOR_EACH_THREAD = 2
# Handing a task to a thread takes a tenth as long as decoding a small mask, so a task has several.
_MOST_FILES_IN_A_TASK, _TASKS_FOR_EACH_THREAD = 16, 50
_PIXELS_IN_A_STRIP = 1 << 18  # So few that they stay in the processor's cache.

_Pixel = Tuple[int, int]
"""A row and a column."""


def read_masks(
    paths: Sequence[str], classes: int, ignore_index: int | None
) -> Generator[list[Block], None, None]:
    """Yield the Blocks of each file in order. No decoded file is kept once it is counted."""
    reader, threads = _Reader(classes, ignore_index), usable_cores()
    share = max(1, min(_MOST_FILES_IN_A_TASK, len(paths) // (threads * _TASKS_FOR_EACH_THREAD)))
    pending: collections.deque[Future[list[list[Block]]]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for first in range(0, len(paths), share):
                pending.append(pool.submit(reader.read_all, paths[first : first + share]))
                if len(pending) > threads * _WAITING_FOR_EACH_THREAD:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


class _Reader:
    """Decodes and counts masks, with the libraries that it takes."""

    def __init__(self, classes: int, ignore_index: int | None) -> None:
        self._classes, self._ignore_index = classes, ignore_index
        self._pillow, self._numpy = libraries(_PURPOSE, "PIL.Image", "numpy")
        self._values_located = 0

    def read_all(self, paths: Sequence[str]) -> list[list[Block]]:
        """Return the Blocks of each of several files."""
        return [self.read(path) for path in paths]

    def read(self, path: str) -> list[Block]:
        """Return a Block for each page of an image file. Raise CannotScan if it is damaged."""
        return [self._block(path, page, image) for page, image in enumerate(self._pages(path))]

    def _pages(self, path: str) -> Iterator[Any]:
        """Yield each page of a file, decoded, with one band or as RGB. Raise CannotScan."""
        with reading(path), open(path, "rb") as file:
            try:
                image = self._pillow.open(file)
                for page in range(getattr(image, "n_frames", 1)):
                    image.seek(page)
                    image.load()
                    yield _with_one_band_or_rgb(image)
            except Exception as error:  # Pillow's decoders raise errors of many types.
                is_unknown = isinstance(error, getattr(self._pillow, "UnidentifiedImageError", ()))
                cause = "Pillow does not know its format" if is_unknown else error
                raise Unreadable(f"cannot be decoded as an image: {cause}") from error

    def _block(self, path: str, page: int, image: Any) -> Block:
        """Return the Block for one decoded page. A palette's indices are its labels.

        The image is not kept, so that its memory serves the next file. Its bad values are located
        now if the report is likely to want their places, and else in a second decoding if it does.
        """
        if image.mode == "RGB":
            with reading(path):
                counts = _count_colours(image)
        elif image.mode in ("L", "P"):
            counts = self._count_bytes(image)
        else:
            counts = arrays.count(self._numpy.asarray(image))
        uncounted = image.width * image.height - sum(counts.values())
        bad = [value for value in counts if not self._is_valid(value)]
        located = {}
        if bad and self._values_located < PLACES_KEPT:
            self._values_located += len(bad)
            located = dict(self._first_pixels(image, bad))

        def find(wanted: dict[Value, int]) -> Iterator[Sighting]:
            """Yield the first pixel with each of the values."""
            if not located:
                for again in islice(self._pages(path), page, page + 1):
                    located.update(self._first_pixels(again, list(wanted)))
            for value, (row, column) in located.items():
                if value in wanted:
                    yield value, 0, Place(path, row, "row", column)

        return Block(1, counts, find, masks=True, uncounted=uncounted)

    def _first_pixels(self, image: Any, values: list[Value]) -> Iterator[tuple[Value, _Pixel]]:
        """Yield each of the values with the row and the column of its first pixel."""
        is_coloured = image.mode == "RGB"
        top = 0
        for strip in _strips(image):
            array = self._packed_pixels(strip) if is_coloured else self._numpy.asarray(strip)
            for value in values.copy():
                holds = arrays.equal_to(array, _packed(value) if is_coloured else value)
                row, column = divmod(int(holds.argmax()), image.width)
                if holds[row, column]:
                    values.remove(value)
                    yield value, (top + row, column)
            if not values:
                return
            top += strip.height

    def _is_valid(self, value: Value) -> bool:
        """Whether a value is a class's number, or is ignored."""
        is_a_class = isinstance(value, int) and 0 <= value < self._classes
        return is_a_class or value == self._ignore_index

    def _packed_pixels(self, image: Any) -> Any:
        """Return an RGB image as an array of numbers like `_packed`'s."""
        words = self._numpy.frombuffer(image.tobytes("raw", "RGBX"), "<u4") & 0xFFFFFF
        return words.reshape(image.height, image.width)

    def _count_bytes(self, image: Any) -> dict[Value, int]:
        """Count every bad pixel of an image with a byte for each, and some of the valid ones.

        A histogram takes up to half as long as the decoding. So of a strip without a bad pixel,
        only what the report and its advice rest on is counted: 0, the highest and the ignored.
        """
        counts: dict[Value, int] = {}
        for strip in _strips(image):
            pixels = self._numpy.frombuffer(strip.tobytes(), "u1")
            top = highest = int(pixels.max())
            if top == self._ignore_index:
                # Bytes wrap around, so the ignored value becomes 0 and the others keep their order.
                offset = (256 - top) % 256
                highest = max(0, int((pixels + offset).max()) - offset)
            if highest < self._classes:
                count = self._numpy.count_nonzero
                found = [(value, count(pixels == value)) for value in {highest, top} if value]
                found.append((0, pixels.size - count(pixels)))
            else:
                found = list(enumerate(strip.histogram()))
            for value, number in found:
                if number:
                    counts[value] = counts.get(value, 0) + int(number)
        return counts


def _with_one_band_or_rgb(image: Any) -> Any:
    """Return an image without its transparency, and one of any other colour model as RGB."""
    if image.mode in ("LA", "PA"):
        return image.getchannel(0)
    if len(image.getbands()) > 1 and image.mode != "RGB":
        return image.convert("RGB")
    return image


def _strips(image: Any) -> Iterator[Any]:
    """Yield an image in strips of whole rows."""
    width, height = image.size
    rows = max(1, _PIXELS_IN_A_STRIP // width)
    if height <= rows:
        yield image
        return
    for top in range(0, height, rows):
        yield image.crop((0, top, width, min(height, top + rows)))


def _count_colours(image: Any) -> dict[Value, int]:
    """Count the colours of an RGB image. If all are grey, it is one band that was saved as RGB."""
    found = image.getcolors(_MOST_COLOURS)
    if found is None:
        raise Unreadable(
            f"has more than {_MOST_COLOURS:,} colours, so it looks like a photograph. "
            "Name the folder that holds only the masks, or a pattern such as 'data/**/*_mask.png'"
        )
    if all(red == green == blue for _, (red, green, blue) in found):
        return {colour[0]: number for number, colour in found}
    return {Colour(*colour): number for number, colour in found}


def _packed(value: Any) -> int:
    """Return a colour, or a level of grey, as one number."""
    red, green, blue = value if isinstance(value, Colour) else (value, value, value)
    return int(red | green << 8 | blue << 16)
