"""Sections of a 64-bit little-endian ELF file (System V gABI, chapter 4)."""

from __future__ import annotations

import os
import struct
from typing import BinaryIO

_HEADER = struct.Struct("<6s34xQ10xHHH")  # ident, e_shoff, e_shentsize, e_shnum, e_shstrndx
_SECTION = struct.Struct("<I20xQQ24x")  # sh_name, sh_offset, sh_size
_LARGEST_READ = 64 << 20


def read_section(file: BinaryIO, name: str) -> bytes:
    """Return a section's bytes. Raises ValueError, with the cause, for a malformed file."""
    size = file.seek(0, os.SEEK_END)

    def read(offset: int, length: int) -> bytes:
        if offset + length > size:
            raise ValueError("the file is cut short")
        if length > _LARGEST_READ:
            raise ValueError("a section is implausibly large")
        file.seek(offset)
        return file.read(length)

    ident, table, entry_size, count, names_index = _HEADER.unpack(read(0, _HEADER.size))
    if ident != b"\x7fELF\x02\x01":
        raise ValueError("not a 64-bit little-endian ELF file")
    if entry_size != _SECTION.size or names_index >= count:
        raise ValueError("it has no section table")
    sections = list(_SECTION.iter_unpack(read(table, count * entry_size)))
    names = read(*sections[names_index][1:])
    for name_at, offset, length in sections:
        if names.startswith(name.encode() + b"\0", name_at):
            return read(offset, length)
    raise ValueError(f"it has no {name} section")
