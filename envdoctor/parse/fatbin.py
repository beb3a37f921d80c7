"""The GPU code in a library's .nv_fatbin section, on Linux and on Windows alike.

NVIDIA does not document the format; tests hold this reader against cuobjdump. The section is a row
of containers, one for each compiled .cu file, and a container has an entry for each target.
"""

from __future__ import annotations

import struct
from functools import lru_cache
from itertools import islice
from typing import Iterator, Optional

from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern
from envdoctor.parse.binary import Binary

_MAGIC = struct.pack("<I", 0xBA55ED50)
_CONTAINER = struct.Struct("<6xHQ")  # the sizes of its header and of its entries
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")  # the fields of _Entry, from `kind` on
_PTX = 1
_MACHINE_CODE = 2
_FOR_ONE_GPU = 0x100000
_FOR_ONE_FAMILY = 0x200000

# A cubin is an ELF file. Up to CUDA 12 its ABI is 7, and its e_version holds the CUDA: 118.
_CUBIN_START = struct.Struct("<4s4xB11xI")  # magic, EI_ABIVERSION, e_version
_ELF_MAGIC = b"\x7fELF"
_ABI_WITH_VERSION = 7
_TOOLKIT_NOTE = Pattern(
    rb"release (\d\d\.\d), V\1",
    matches={b"Cuda compilation tools, release 13.0, V13.0.88": b"13.0"},
    misses=[b"release 13.0, V12.9.1"],
)

_FARTHEST_NOTE = 1 << 18
_LONGEST_GAP = 1 << 16
_MOST_ENTRIES = 50_000
_DAMAGED = "its GPU code is damaged"


class Fatbin(NamedTuple):
    """What a library's GPU code was compiled for, and by what."""

    containers: list[tuple[str, ...]]
    """The archs of each."""
    cuda: Optional[str]
    """The toolkit that built it, where its machine code says so."""
    ptx: Optional[str]
    """The version of its PTX."""


class _Entry(NamedTuple):
    """The header of one .cu file's code for one target."""

    container_offset: int
    offset: int
    kind: int
    header_size: int
    payload_size: int
    minor: int
    major: int
    target: int
    flags: int


def read(library: Binary) -> Fatbin:
    """Return the GPU code of a library. Raises ValueError, with the cause, if it is malformed."""
    containers: dict[int, list[str]] = {}
    first_of_kind: dict[int, _Entry] = {}
    for entry in _entries(library):
        if entry.kind in (_PTX, _MACHINE_CODE):
            arch = _arch(entry.kind, entry.target, entry.flags)
            containers.setdefault(entry.container_offset, []).append(arch)
            first_of_kind.setdefault(entry.kind, entry)
    # The package's own code is linked first; static libraries of other toolkits follow it.
    cubin = first_of_kind.get(_MACHINE_CODE)
    ptx = first_of_kind.get(_PTX)
    return Fatbin(
        containers=[tuple(archs) for archs in containers.values()],
        cuda=_toolkit_version(library, cubin) if cubin else None,
        ptx=f"{ptx.major}.{ptx.minor}" if ptx else None,
    )


@lru_cache(maxsize=256)  # Each container repeats the same few.
def _arch(kind: int, target: int, flags: int) -> str:
    """Return nvcc's name for an entry's code, such as sm_90a or compute_80."""
    if not 10 <= target <= 999:
        raise ValueError(_DAMAGED)
    name = f"compute_{target}" if kind == _PTX else f"sm_{target}"
    if flags & _FOR_ONE_GPU:
        return f"{name}a"
    if flags & _FOR_ONE_FAMILY:
        return f"{name}f"
    return name


def _entries(library: Binary) -> Iterator[_Entry]:
    """Yield the entries of all containers, in the order of the file."""
    offset, size = library.section(library.gpu_section) or (0, 0)
    section_end = offset + size
    container = container_end = offset
    # Each turn passes one entry, one container's header, or one gap between containers.
    for _ in range(_MOST_ENTRIES):
        if offset < container_end:
            entry = _Entry(container, offset, *_ENTRY.unpack(library.read(offset, _ENTRY.size)))
            offset += entry.header_size + entry.payload_size
            if entry.header_size < _ENTRY.size or offset > container_end:
                raise ValueError(_DAMAGED)
            yield entry
            continue
        if section_end - offset < _CONTAINER.size:
            return
        header = library.read(offset, _CONTAINER.size)
        if not header.startswith(_MAGIC):
            offset += _gap_length(library, offset, section_end)
            continue
        header_size, entries_size = _CONTAINER.unpack(header)
        container = offset
        offset += header_size
        container_end = offset + entries_size
        if header_size < _CONTAINER.size or container_end > section_end:
            raise ValueError(_DAMAGED)
    raise ValueError(f"it has more than {_MOST_ENTRIES} pieces of GPU code")


def _gap_length(library: Binary, offset: int, section_end: int) -> int:
    """Return the distance to the next container, or to the section's end if only zeros follow."""
    gap = library.read(offset, min(section_end - offset, _LONGEST_GAP))
    if _MAGIC in gap:
        return gap.find(_MAGIC)
    if offset + len(gap) < section_end or gap.strip(b"\0"):
        raise ValueError("its GPU code is in an unknown format")
    return len(gap)


def _toolkit_version(library: Binary, cubin: _Entry) -> str | None:
    """Return the CUDA that built machine code: from its header or, since CUDA 13, from a note."""
    offset = cubin.offset + cubin.header_size
    start = library.read(offset, min(cubin.payload_size, 64))
    if not start.startswith(_ELF_MAGIC):
        start = _lz4_start(start, _CUBIN_START.size)
    if len(start) >= _CUBIN_START.size:
        magic, abi, number = _CUBIN_START.unpack_from(start)
        if magic == _ELF_MAGIC and abi == _ABI_WITH_VERSION:
            return f"{number // 10}.{number % 10}" if 50 <= number < 1000 else None
    note = _TOOLKIT_NOTE.search(library.read(offset, min(cubin.payload_size, _FARTHEST_NOTE)))
    return note[1].decode() if note else None


def _lz4_start(block: bytes, size: int) -> bytes:
    """Decode the first `size` bytes of an LZ4 block. The lz4 package decodes only whole blocks."""
    output = bytearray()
    source = iter(block)

    def length(nibble: int) -> int:
        """Return the length that half a token states, which at 15 the next byte extends."""
        return nibble + next(source, 0) if nibble == 15 else nibble

    # A token is followed by literal bytes, and by the distance back to bytes that repeat.
    for token in source:
        output.extend(islice(source, length(token >> 4)))
        distance = int.from_bytes(bytes(islice(source, 2)), "little")
        if len(output) >= size or not 0 < distance <= len(output):
            break
        for _ in range(length(token & 15) + 4):
            output.append(output[-distance])
    return bytes(output[:size])
