"""What the readers of ELF and PE files share: reading parts of a file within its bounds."""

from __future__ import annotations

from typing import Callable, Optional, Tuple

BLOCK_SIZE = 1024
LARGEST_READ = 64 << 20
"""A limit that keeps a damaged file from costing much time or memory."""


class OtherClass(ValueError):
    """A sound file for another kind of machine, which the loader passes over."""


Import = Tuple[str, Optional[str]]
"""A symbol that a file needs, and its library, which an ELF file names for a versioned one only."""


class Binary:
    """A compiled file, whose parts are read as they are asked for."""

    constants_section = ""
    """The name of the section that holds its strings."""
    gpu_section = ".nv_fatbin"

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        """Read the file's first block. `read` takes a length and an offset, like pread."""
        self._read = read
        self.size = size
        self._block_offset = 0
        self._block = read(BLOCK_SIZE, 0)

    def _require_within_file(self, offset: int, length: int) -> None:
        """Raise ValueError unless the file is long enough to hold this part."""
        if offset < 0 or offset + length > self.size:
            raise ValueError("the file is cut short")

    def read(self, offset: int, length: int) -> bytes:
        """Return exactly `length` bytes of the file, from `offset` on."""
        start = offset - self._block_offset
        if start < 0 or start + length > len(self._block):  # What is read next often lies close by.
            self._require_within_file(offset, length)
            if length > LARGEST_READ:
                raise ValueError("a part of it is implausibly large")
            self._block = self._read(max(length, BLOCK_SIZE), offset)
            self._block_offset = offset
            start = 0
            if len(self._block) < length:
                raise ValueError("the file is cut short")
        return self._block[start : start + length]

    def _word(self, offset: int) -> int:
        """Return the 32-bit number at this offset."""
        return int.from_bytes(self.read(offset, 4), "little")

    def section(self, name: str) -> tuple[int, int] | None:
        """Return the offset and size of a section, or None if there is none of this name."""
        raise NotImplementedError

    def content(self, name: str) -> bytes:
        """Return the bytes of a section, which has to exist."""
        place = self.section(name)
        if place is None:
            raise ValueError(f"it has no {name} section")
        return self.read(*place)
