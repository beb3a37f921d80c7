"""Counts the colours of an RGB mask by its runs of equal pixels.

Pillow's `getcolors` would add a fifth to the time of decoding, and lets no other thread run.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from envdoctor.labels.blocks import Colour, Value
from envdoctor.labels.files.pixels import Page
from envdoctor.parse.text import Unreadable

_MOST_COLOURS = 4096
_WITHOUT_PADDING = 0xFFFFFF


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
        starts = numpy.append(0, numpy.flatnonzero(pixels[1:] != pixels[:-1]) + 1)
        runs = pixels[starts] & _WITHOUT_PADDING
        packed = numpy.unique(runs)
        _require_few(len(packed))
        colour_of_run = packed.searchsorted(runs)
        sums = numpy.bincount(colour_of_run, numpy.diff(numpy.append(starts, pixels.size)))
        for index, (colour, number) in enumerate(zip(packed.tolist(), sums.tolist())):
            if colour not in counts:
                counts[colour] = 0
                firsts[colour] = offset + int(starts[(colour_of_run == index).argmax()])
            counts[colour] += int(number)
        _require_few(len(counts))
    values = _values_of(list(counts))
    return Colours(
        {values[colour]: number for colour, number in counts.items()},
        {values[colour]: page.position(first) for colour, first in firsts.items()},
    )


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
