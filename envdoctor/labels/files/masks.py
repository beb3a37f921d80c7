"""Reads masks through Pillow, on all cores. Pillow and NumPy let other threads run as they work."""

from __future__ import annotations

import collections
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Generator, Iterator, Sequence, Tuple

from envdoctor.host.this_process import usable_cores
from envdoctor.labels.blocks import Block, Place, Sighting, Value
from envdoctor.labels.files import arrays, colours
from envdoctor.labels.files.base import reading
from envdoctor.labels.files.pixels import Decoder, Page
from envdoctor.labels.report import PLACES_KEPT

_WAITING_FOR_EACH_THREAD = 2
# Handing a task to a thread takes a tenth as long as decoding a small mask, so a task has several.
_MOST_FILES_IN_A_TASK, _TASKS_FOR_EACH_THREAD = 16, 50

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
    """Decodes and counts masks."""

    def __init__(self, classes: int, ignore_index: int | None) -> None:
        self._classes, self._ignore_index = classes, ignore_index
        self._decoder = Decoder()
        self._numpy = self._decoder.numpy
        self._values_located = 0

    def read_all(self, paths: Sequence[str]) -> list[list[Block]]:
        """Return the Blocks of each of several files."""
        return [self.read(path) for path in paths]

    def read(self, path: str) -> list[Block]:
        """Return a Block for each page of an image file. Raise CannotScan if it is damaged."""
        pages = enumerate(self._decoder.pages(path))
        return [self._block(path, number, page) for number, page in pages]

    def _block(self, path: str, number: int, page: Page) -> Block:
        """Return the Block for the page of a file that has this number."""
        if not page.is_rgb:
            return self._block_of_one_band(path, number, page)
        with reading(path):
            counts, first_pixels = colours.count(page, self._numpy)
        return Block(1, counts, partial(_sightings, path, first_pixels), masks=True)

    def _block_of_one_band(self, path: str, number: int, page: Page) -> Block:
        """Return the Block for a page with one band.

        The page is not kept, so that its memory serves the next file. Its bad values are located
        now if the report is likely to want their places, and else in a second decoding if it does.
        """
        if page.pixels.dtype.char == "B":
            counts = self._count_bytes(page)
        else:
            counts = arrays.count(page.pixels)
        uncounted = page.pixels.size - sum(counts.values())
        bad = [value for value in counts if not self._is_valid(value)]
        located = {}
        if bad and self._values_located < PLACES_KEPT:
            self._values_located += len(bad)
            located = dict(_first_pixels(page, bad))

        def find(wanted: dict[Value, int]) -> Iterator[Sighting]:
            """Return the first pixel with each of the values."""
            if not located:
                for again in islice(self._decoder.pages(path), number, number + 1):
                    located.update(_first_pixels(again, list(wanted)))
            return _sightings(path, located, wanted)

        return Block(1, counts, find, masks=True, uncounted=uncounted)

    def _is_valid(self, value: Value) -> bool:
        """Whether a value is a class's number, or is ignored."""
        is_a_class = isinstance(value, int) and 0 <= value < self._classes
        return is_a_class or value == self._ignore_index

    def _count_bytes(self, page: Page) -> dict[Value, int]:
        """Count every bad pixel of an image with a byte for each, and some of the valid ones.

        A histogram takes up to half as long as the decoding. So of a strip without a bad pixel,
        only what the report and its advice rest on is counted: 0, the highest and the ignored.
        """
        counts: dict[Value, int] = {}
        for _, pixels in page.strips():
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
                found = list(enumerate(self._numpy.bincount(pixels).tolist()))
            for value, number in found:
                if number:
                    counts[value] = counts.get(value, 0) + int(number)
        return counts


def _first_pixels(page: Page, values: list[Value]) -> Iterator[tuple[Value, _Pixel]]:
    """Yield each of the values with the row and the column of its first pixel."""
    for offset, pixels in page.strips():
        for value in values.copy():
            holds = arrays.equal_to(pixels, value)
            index = int(holds.argmax())
            if holds[index]:
                values.remove(value)
                yield value, page.position(offset + index)
        if not values:
            return


def _sightings(
    path: str, first_pixels: dict[Value, _Pixel], wanted: dict[Value, int]
) -> Iterator[Sighting]:
    """Yield the first pixel with each of the wanted values."""
    for value, (row, column) in first_pixels.items():
        if value in wanted:
            yield value, 0, Place(path, row, "row", column)
