"""Counts the colours of an RGB mask by its runs of equal pixels.

Pillow's `getcolors` would add a fifth to the time of decoding, and lets no other thread run.
"""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple

from envdoctor.labels.blocks import Colour, Value
from envdoctor.labels.files.pixels import Page
from envdoctor.parse.text import Unreadable

_MOST_COLOURS = 4096
_WITHOUT_PADDING = 0xFFFFFF
_BITS_OF_A_RUN = 32


class Colours(NamedTuple):
    """The colours of an image. If all are grey, it is one band, and they are plain numbers."""

    counts: dict[Value, int]
    first_pixels: dict[Value, tuple[int, int]]
    """The row and the column at which each first occurs."""


def count(page: Page, numpy: Any) -> Colours:
    """Return the colours of an RGB page. Raise Unreadable if it has too many for a mask."""
    counts: dict[int, int] = {}
    firsts: dict[int, int] = {}
    for offset, pixels in page.strips():
        for colour, number, first in _colours_of_strip(pixels, numpy):
            counts[colour] = counts.get(colour, 0) + number
            firsts.setdefault(colour, offset + first)
        _require_few(len(counts))
    values = _values_of(list(counts))
    return Colours(
        {values[colour]: number for colour, number in counts.items()},
        {values[colour]: page.position(first) for colour, first in firsts.items()},
    )


def _colours_of_strip(pixels: Any, numpy: Any) -> Iterator[tuple[int, int, int]]:
    """Return each colour of a flat array, with its count and the index of its first pixel."""
    edges = _edges_of_runs(pixels, numpy)
    starts = edges[:-1]
    # With the colour above the run's number, one plain sort orders the runs by both.
    keys = (pixels[starts] & _WITHOUT_PADDING).astype("i8") << _BITS_OF_A_RUN
    keys |= numpy.arange(len(starts))
    keys.sort()
    colours, runs = keys >> _BITS_OF_A_RUN, keys & (1 << _BITS_OF_A_RUN) - 1
    groups = _edges_of_runs(colours, numpy)[:-1]
    _require_few(len(groups))
    sums = numpy.add.reduceat((edges[1:] - starts)[runs], groups)
    return zip(colours[groups].tolist(), sums.tolist(), starts[runs[groups]].tolist())


def _edges_of_runs(values: Any, numpy: Any) -> Any:
    """Return the index at which each run of equal values begins, and then the array's length."""
    is_edge = numpy.empty(len(values) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    numpy.not_equal(values[1:], values[:-1], out=is_edge[1:-1])
    return is_edge.nonzero()[0]


def _require_few(colours: int) -> None:
    """Raise Unreadable if no mask has so many colours."""
    if colours > _MOST_COLOURS:
        raise Unreadable(
            f"has more than {_MOST_COLOURS:,} colours, so it looks like a photograph. "
            "Name the folder that holds only the masks, or a pattern such as 'data/**/*_mask.png'"
        )


def _values_of(packed: list[int]) -> dict[int, Value]:
    """Return the label that each packed colour stands for."""
    colours = {number: Colour(*number.to_bytes(3, "little")) for number in packed}
    if all(red == green == blue for red, green, blue in colours.values()):
        return {number: colour.red for number, colour in colours.items()}
    return dict(colours)
