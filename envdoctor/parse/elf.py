"""What the dynamic loader reads in a 64-bit little-endian ELF file (System V gABI, chapters 4, 5).

Only the parts that are asked for are read, so a library's size does not matter. A malformed file
raises ValueError, with the cause.
"""

from __future__ import annotations

import struct
from functools import lru_cache
from itertools import takewhile
from operator import itemgetter
from typing import Callable, Iterator

from envdoctor.parse.binary import BLOCK_SIZE, LARGEST_READ, Binary, Import, OtherClass

# e_machine, e_phoff, e_shoff, e_phnum, e_shentsize, e_shnum, e_shstrndx
_HEADER = struct.Struct("<18xH12xQQ8xHHHH")
_SEGMENT = struct.Struct("<IIQQ8xQ16x")  # p_type, p_flags, p_offset, p_vaddr, p_filesz
_SECTION = struct.Struct("<I20xQQ24x")  # sh_name, sh_offset, sh_size
_SYMBOL = struct.Struct("<IBxH16x")  # st_name, st_info, st_shndx
_DYNAMIC_ENTRY = struct.Struct("<QQ")  # d_tag, d_val
_NEEDED_LIBRARY = struct.Struct("<4xIII")  # vn_file, vn_aux, vn_next
_NEEDED_VERSION = struct.Struct("<4xHHII")  # vna_flags, vna_other, vna_name, vna_next
_DEFINED_VERSION = struct.Struct("<12xII")  # vd_aux, vd_next

# Kinds of segment (PT_*)
_LOAD = 1
_DYNAMIC = 2
_GNU_STACK = 0x6474E551
# Tags of the dynamic section (DT_*)
_NEEDED = 1
_HASH = 4
_STRTAB = 5
_SYMTAB = 6
_STRSZ = 10
_SONAME = 14
_RPATH = 15
_RUNPATH = 29
_GNU_HASH = 0x6FFFFEF5
_VERSYM = 0x6FFFFFF0
_VERDEF = 0x6FFFFFFC
_VERNEED = 0x6FFFFFFE

_TAG = itemgetter(0)  # It is 0 in the entry that ends the section.

_EXECUTE = 1  # PF_X
_GLOBAL = 1  # STB_GLOBAL
_WEAK_VERSION = 2  # VER_FLG_WEAK
_MACHINES = {21: "ppc64le", 62: "x86_64", 183: "aarch64", 243: "riscv64"}

_BYTES_WORTH_ONE_READ = 2000
# Limits that keep a damaged file from costing much time or memory
_LONGEST_NAME = 1 << 14
_LONGEST_CHAIN = 2000
_MOST_IMPORTS = 200_000


@lru_cache(maxsize=1024)  # One name is looked for in many files.
def _gnu_hash(name: bytes) -> int:
    """Return the hash under which a DT_GNU_HASH table files a symbol."""
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def _sysv_hash(name: bytes) -> int:
    """Return the hash under which a DT_HASH table files a symbol."""
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


class Elf(Binary):
    """An ELF file, whose parts are read as they are asked for."""

    constants_section = ".rodata"

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        """Read the file's header and segments. `read` takes a length and an offset, like pread."""
        super().__init__(read, size)
        # A file that ends within these marks passes, and is then reported as cut short.
        if not b"\x7fELF".startswith(self._block[:4]):
            raise ValueError("not an ELF file")
        if not b"\x02\x01".startswith(self._block[4:6]):
            raise OtherClass("not a 64-bit little-endian ELF file")
        (
            machine,
            segments_offset,
            self._sections_offset,
            segment_count,
            self._section_size,
            self._section_count,
            self._names_section,
        ) = _HEADER.unpack(self.read(0, _HEADER.size))
        self.machine = _MACHINES.get(machine, f"ELF machine {machine}")
        self.executable_stack = self.machine == "x86_64"  # That ABI's default.
        self._loads: list[tuple[int, int, int]] = []
        """The address, length and offset of each part that is mapped into memory."""
        self._entries: list[tuple[int, int]] = []
        """The tags and values of the dynamic section, where a tag can repeat."""
        self._read_segments(self.read(segments_offset, segment_count * _SEGMENT.size))
        self._tags = dict(self._entries)
        self._tables: dict[int, int] = {}
        self._gnu_hash_header: tuple[int, ...] = ()
        self._text_index, self._text = 0, b""
        """The part of the string table that was read last, and where in the table it begins."""

    def _read_segments(self, table: bytes) -> None:
        """Note the mapped parts, the kind of stack and the dynamic section's entries."""
        dynamic = b""
        for kind, flags, offset, address, length in _SEGMENT.iter_unpack(table):
            if kind == _LOAD:
                self._require_within_file(offset, length)
                self._loads.append((address, length, offset))
            elif kind == _GNU_STACK:
                self.executable_stack = bool(flags & _EXECUTE)
            elif kind == _DYNAMIC and not dynamic:
                count = min(length // _DYNAMIC_ENTRY.size, _LONGEST_CHAIN)
                dynamic = self.read(offset, count * _DYNAMIC_ENTRY.size)
        self._entries = list(takewhile(_TAG, _DYNAMIC_ENTRY.iter_unpack(dynamic)))

    def section(self, name: str) -> tuple[int, int] | None:
        """Return the offset and size of a section, or None if there is none of this name."""
        if self._section_size != _SECTION.size or self._names_section >= self._section_count:
            raise ValueError("it has no section table")
        table = self.read(self._sections_offset, self._section_count * _SECTION.size)
        _, names_offset, names_size = _SECTION.unpack_from(
            table, self._names_section * _SECTION.size
        )
        names = self.read(names_offset, names_size)
        wanted = name.encode() + b"\0"
        if wanted not in names:
            return None
        for name_index, offset, size in _SECTION.iter_unpack(table):
            if names.startswith(wanted, name_index):
                return offset, size
        return None

    def _table(self, tag: int) -> int:
        """Return the offset in the file of the table that a dynamic entry points to."""
        if tag not in self._tables:
            wanted = self._tags.get(tag, -1)
            for address, length, offset in self._loads:
                if address <= wanted < address + length:
                    self._tables[tag] = wanted - address + offset
                    break
            else:
                raise ValueError("its dynamic section is damaged")
        return self._tables[tag]

    def _string(self, index: int) -> str:
        """Return the string that begins at this index of the dynamic string table."""
        start = index - self._text_index
        end = self._text.find(b"\0", start) if start >= 0 else -1
        if end < 0:
            self._read_text(index)
            start, end = 0, self._text.find(b"\0")
        return self._text[start:end].decode(errors="surrogateescape")

    def _read_text(self, index: int) -> None:
        """Keep the string at this index and those after it, as the next one is often among them."""
        offset = self._table(_STRTAB) + index
        for length in (BLOCK_SIZE, _LONGEST_NAME):
            text = self.read(offset, max(min(length, self.size - offset), 1))
            if b"\0" in text:
                break
        else:
            text += b"\0"
        self._text_index, self._text = index, text

    def _tagged_string(self, tag: int) -> str | None:
        """Return the string of a dynamic entry, or None if the file has no such entry."""
        return self._string(self._tags[tag]) if tag in self._tags else None

    def needed(self) -> list[str]:
        """Return the names of the libraries that it links to, in the loader's order."""
        return [self._string(value) for tag, value in self._entries if tag == _NEEDED]

    def soname(self) -> str | None:
        """Return the name that it gives itself as a library, if any."""
        return self._tagged_string(_SONAME)

    def rpath(self) -> str | None:
        """Return its RPATH; None also where a RUNPATH makes the loader ignore that."""
        return None if _RUNPATH in self._tags else self._tagged_string(_RPATH)

    def runpath(self) -> str | None:
        """Return its RUNPATH, if any."""
        return self._tagged_string(_RUNPATH)

    def _chain(self, offset: int, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        """Yield the offset and fields of records that each end in the distance to the next."""
        for _ in range(_LONGEST_CHAIN):
            *fields, distance = layout.unpack(self.read(offset, layout.size))
            yield (offset, *fields)
            if not distance:
                return
            offset += distance
        raise ValueError("its symbol versions are damaged")

    def needed_versions(self) -> dict[int, tuple[str, str]]:
        """Return the (library, symbol version) pairs that it needs, by their numbers."""
        versions: dict[int, tuple[str, str]] = {}
        if _VERNEED not in self._tags:
            return versions
        left = _LONGEST_CHAIN
        for offset, file, first in self._chain(self._table(_VERNEED), _NEEDED_LIBRARY):
            library = self._string(file)
            for _, flags, number, name in self._chain(offset + first, _NEEDED_VERSION):
                left -= 1
                if number in versions or left < 0:
                    raise ValueError("its symbol versions are damaged")
                if not flags & _WEAK_VERSION:
                    versions[number] = (library, self._string(name))
        return versions

    def defined_versions(self) -> set[str]:
        """Return the symbol versions that it offers, such as GLIBCXX_3.4.29."""
        if _VERDEF not in self._tags:
            return set()
        records = self._chain(self._table(_VERDEF), _DEFINED_VERSION)
        return {self._string(self._word(offset + first)) for offset, first in records}

    def _words(self, offset: int, count: int) -> tuple[int, ...]:
        """Return the `count` 32-bit numbers that begin at this offset."""
        return struct.unpack(f"<{count}I", self.read(offset, 4 * count))

    def imports(self) -> list[Import]:
        """Return the symbols without which it does not load: undefined, and not weak."""
        count = self._count_symbols_to_scan()
        symbols = _SYMBOL.iter_unpack(self.read(self._table(_SYMTAB), count * _SYMBOL.size))
        libraries = {number: library for number, (library, _) in self.needed_versions().items()}
        versions = self.read(self._table(_VERSYM), 2 * count) if libraries else bytes(2 * count)
        name_indices, providers = [], []
        for (name, info, section), (version,) in zip(symbols, struct.iter_unpack("<H", versions)):
            if not section and info >> 4 == _GLOBAL:
                name_indices.append(name)
                providers.append(libraries.get(version))
        found = []
        left = LARGEST_READ
        for symbol, library in zip(self._strings(name_indices), providers):
            left -= len(symbol)  # Names may overlap, and so add up to far more than the file.
            if left < 0:
                raise ValueError("its symbol table is implausibly large")
            found.append((symbol, library))
        return found

    def _count_symbols_to_scan(self) -> int:
        """Return how many of the first symbols have to be read to see all the undefined ones."""
        # A GNU hash table leaves the undefined symbols out, and so says how many come before it.
        _, count = self._words(self._table(_HASH if _HASH in self._tags else _GNU_HASH), 2)
        if count <= 1:  # It says nothing where no symbol is defined.
            count = len(self.content(".dynsym")) // _SYMBOL.size
        if count > _MOST_IMPORTS:
            raise ValueError("its symbol table is implausibly large")
        return count

    def _strings(self, indices: list[int]) -> Iterator[str]:
        """Yield many strings of the string table, reading it whole where that is cheaper."""
        size = self._tags.get(_STRSZ, 0)
        if not 0 < size < _BYTES_WORTH_ONE_READ * len(indices):
            yield from map(self._string, indices)
            return
        text = self.read(self._table(_STRTAB), size).decode("ascii", "surrogateescape")
        for start in indices:
            end = text.find("\0", start, start + _LONGEST_NAME)
            yield text[start:end] if end >= 0 else ""

    def exports(self, symbol: str) -> bool:
        """Whether it defines this symbol for other files to use."""
        name = symbol.encode(errors="surrogateescape")
        candidates = self._by_gnu_hash if _GNU_HASH in self._tags else self._by_sysv_hash
        for index in candidates(name):
            entry = self.read(self._table(_SYMTAB) + index * _SYMBOL.size, _SYMBOL.size)
            name_index, _, section = _SYMBOL.unpack(entry)
            if not section:
                continue
            if self._read(len(name) + 1, self._table(_STRTAB) + name_index) == name + b"\0":
                return True
        return False

    def _by_gnu_hash(self, name: bytes) -> Iterator[int]:
        """Yield the indices of the symbols that the GNU hash table has under this name's hash."""
        value = _gnu_hash(name)
        table = self._table(_GNU_HASH)
        self._gnu_hash_header = self._gnu_hash_header or self._words(table, 4)
        bucket_count, first_hashed, filter_size, shift = self._gnu_hash_header
        if not (bucket_count and filter_size):
            return
        # A Bloom filter has two bits of one word set for each name. Most names fail there.
        word = self.read(table + 16 + 8 * (value // 64 % filter_size), 8)
        bits = 1 << (value % 64) | 1 << ((value >> shift) % 64)
        if int.from_bytes(word, "little") & bits != bits:
            return
        buckets = table + 16 + 8 * filter_size
        start = self._word(buckets + 4 * (value % bucket_count))
        if not start:
            return
        for index in range(start, start + _LONGEST_CHAIN):
            # The lowest bit is no part of a stored hash: it marks the end of the chain.
            stored = self._word(buckets + 4 * (bucket_count + index - first_hashed))
            if stored | 1 == value | 1:
                yield index
            if stored & 1:
                return

    def _by_sysv_hash(self, name: bytes) -> Iterator[int]:
        """Yield the indices of the symbols in this name's bucket of the System V hash table."""
        table = self._table(_HASH)
        bucket_count = self._word(table)
        if not bucket_count:
            return
        buckets = table + 8
        index = self._word(buckets + 4 * (_sysv_hash(name) % bucket_count))
        for _ in range(_LONGEST_CHAIN):
            if not index:
                return
            yield index
            index = self._word(buckets + 4 * (bucket_count + index))
